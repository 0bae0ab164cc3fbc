"""Every bound on what comes from outside, named with its unit. docs/operations.md has those that users meet."""

KB = 1024
MB = 1024 * KB

# Packets. The default leaves room for the topic under the 128 KB that the strictest brokers allow.
DEFAULT_PACKET_BYTES = 120 * KB
MIN_PACKET_BYTES = 16 * KB
MAX_PACKET_BYTES = 1 * MB
ENVELOPE_BYTES = 1 * KB  # what a packet may hold besides its chunk

# Things that travel in chunks.
MAX_ROWS_BYTES = 512 * MB
MAX_ANSWER_BYTES = 64 * MB
MAX_RECORD_BYTES = 32 * MB
CHUNKS_PER_FETCH = 16
MAX_UPLOADS = 16  # large answers that a coordinator takes in at once
MIN_UPLOAD_BYTES_PER_SECOND = 24 * KB
SPOOL_BYTES = 1 * MB  # a transfer larger than this waits on disk

# Queues between the socket and the protocol.
INBOX_BYTES = 128 * MB
INBOX_PACKETS = 50_000
OUTBOX_BULK_BYTES = 64 * MB
OUTBOX_PACKETS = 50_000

# Counts.
MAX_MESSAGE_ITEMS = 256  # in one list or map, except those that hold one entry a row, column or class
MAX_NODES = 10_000  # live, in a round, and with a standing in a task
MAX_TASKS = 64
MAX_REVISIONS = 10_000  # of one answer
MAX_APPLICANTS = 100  # keys that were turned away, which a coordinator remembers
MAX_COORDINATORS = 32  # followed by one node or subscriber
MAX_ROUND_ROWS = 1_000_000
MAX_COLUMNS = 20_000
MAX_CLASSES = 10_000
MAX_TAGS = 1_000  # the classes of a multilabel task
MAX_UNKNOWN_TAGS = 127  # that are counted against one row's answer
MAX_MARKS = 500  # spans or boxes in one row
MAX_MARKS_BYTES = 80_000  # of their JSON text
MAX_MARK_POSITION = 10**9  # any of their numbers
MAX_QUANTILES = 99
MAX_OUTPUTS = 100
MAX_GROUPS = 500  # that `score --by` lists, over all its columns
MAX_DIMENSIONS = 8
MAX_WAITING_ROUNDS = 1_000  # of one task, for their labels
MAX_NODE_ROUNDS = 1_024  # that a node keeps track of per coordinator
MAX_HUNG_CALLS = 8  # model calls that a node has given up on, but cannot kill
EXTRA_MODEL_CALLS = 100  # to find the rows of a batch that a model fails on
ROWS_PER_EXTRA_MODEL_CALL = 4  # a larger batch gets more
RESULTS_AHEAD = 32  # that a subscriber holds or fetches beyond a gap
REMEMBERED_RESULTS_BYTES = 16 * MB  # that a subscriber keeps, to catch a second version of one

# Customers' requests.
MAX_REQUEST_BYTES = 8 * MB  # of rows; a client sends more in parts
MAX_REQUEST_ROWS = 10_000  # the same
MAX_REQUEST_SECONDS = 3_600  # that a caller may wait
MAX_BATCH_REQUESTS = 256  # in one message
MAX_ATTEMPTS = 16  # of one request, that are told apart
MAX_JOB_ROWS = 1_000
JOB_BYTES_PER_SECOND = 1 * MB  # a large job is given this much longer
MAX_CAPACITY = 256  # jobs at once, at one node
MAX_PRICE_UNITS = 10**9  # for a row
FEE_RESULT_SECONDS = 60.0  # between two results with a task's fees
CHECK_BUDGETS = 10  # a check that could cost more than the budget of so many rows counts as several
MAX_FEEDBACK_ROWS = 1_000  # in one message; a client sends more in parts
MAX_LABEL_CHARS = 300_000  # in feedback, also for all labels of one message
MAX_ANSWER_ID_CHARS = 100
FINISH_JOBS_SECONDS = 30.0  # for a node that is stopping
WAITING_JOBS = 64  # at one node, and as many more as its capacity
WAITING_JOBS_BYTES = 128 * MB
KEPT_JOB_ANSWERS = 1_024  # at one node, for jobs that are sent again; together at most MAX_PRIVATE_BYTES
MAX_PRIVATE_BYTES = 32 * MB  # of one encrypted message
MAX_PARTIAL_PARCELS_BYTES = 256 * MB  # of such messages that are not yet whole
MAX_WAITING_REQUESTS = 4_000  # of one task
MAX_WAITING_OF_A_CUSTOMER = 2_000
MAX_WAITING_REQUEST_BYTES = 256 * MB  # of one task
MAX_CUSTOMERS = 100_000  # in a table
MAX_UNDELIVERED_REPORTS = 100_000  # that a customer holds until they are noted
MAX_HTTP_BODY_BYTES = 64 * MB  # at `meritnet serve`
MAX_HTTP_CALLS = 256  # that wait there
MAX_HTTP_WAITING_BYTES = 256 * MB  # of their bodies
MAX_HTTP_BODY_SECONDS = 60.0  # for a body to arrive
MAX_HTTP_FEEDBACK_ROWS = 100_000  # in one call
MAX_SPARSE_CELLS = 100_000  # rows times columns, in a body that has fewer bytes than that

# Metered queries.
MAX_QUERY_CELLS = 4_096
MIN_QUERY_EPSILON = 0.001  # so that a table's cap also bounds the number of queries
MIN_QUERY_DELTA = 1e-30

# Text.
MAX_NAME_CHARS = 64
MAX_REASON_CHARS = 300
MAX_CLASS_CHARS = 200
MAX_TEXT_CHARS = 5_000  # in a label or an answer, which bounds the time of an edit distance

# Rates at a coordinator.
KEY_REQUESTS_PER_SECOND = 200  # of one type
KEY_REQUESTS_BURST = 1_000
STRANGER_MESSAGES_PER_SECOND = 4_000  # shared by all keys that are neither members nor earning
STRANGER_MESSAGES_BURST = 30_000

# The operator's own loss.
LOSS_LOAD_SECONDS = 30.0  # for its file, with what that imports
LOSS_CALL_SECONDS = 10.0  # for one answer
LOSS_PRINTED_LINES = 100  # of one process, that are logged

# One report.
MAX_REPORT_ROUNDS = 2_000  # from the latest back
MAX_REPORT_LINES = 50_000  # of those rounds' results
MAX_REPORT_NODES = 500
MAX_REPORT_NOTES = 200  # on files and forecasts that were left out

# Users' files.
MAX_CONFIG_BYTES = 1 * MB
MAX_FILE_BYTES = 4096 * MB  # after decompression
MAX_WHOLE_FILE_BYTES = 512 * MB  # of one that is read at once: COCO, a Label Studio export, a CSV with spans
MAX_CONLL_COLUMNS = 20  # among which the tags are sought
MAX_GZIP_RATIO = 200  # unpacked over packed, for a file that unpacks to more than the next
SMALL_GZIP_BYTES = 128 * MB
MAX_CLASS_FOLDER_FILES = 1_000_000
MAX_BUNDLE_ENTRY_BYTES = 256 * MB
MAX_DATA_FILES = 10_000  # in a data folder
MAX_LINE_CHARS = 16 * MB

# One project for Label Studio, which imports up to 250 MB.
MAX_REVIEW_ROWS, MAX_REVIEW_BYTES = 100_000, 200 * MB
