"""Under version 2 of the rules, a round could carry customers' rows, and its labelled rows waited in a pool.

No such round opens any more. This is kept to audit them, and to finish those that an upgrade finds.
"""
