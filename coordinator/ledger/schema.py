"""The ledger's tables, as the steps that lead to them.

A released step never changes: add one instead. A ledger's format is the number of steps that it has taken.
The steps are written for SQLite, and `script_for` gives them in PostgreSQL's types. A statement after a line such as
`-- only sqlite` is for that database alone. Only SQLite's move old rows, since PostgreSQL had none before format 3.
"""

import re

APPLICATION_ID = 0x4D524954  # "MRIT"

STEPS = [
    """
    CREATE TABLE owner (coordinator TEXT NOT NULL, network TEXT NOT NULL);

    -- `imprint` is JSON: the kind, the label and the columns that row keys are made from.
    CREATE TABLE tasks (name TEXT PRIMARY KEY, imprint TEXT NOT NULL);

    CREATE TABLE rules (hash TEXT PRIMARY KEY, content TEXT NOT NULL);

    CREATE TABLE rounds (
        task TEXT NOT NULL,
        number INTEGER NOT NULL,
        state TEXT NOT NULL CHECK (state IN ('open', 'closed', 'settled')),
        opened_at REAL NOT NULL,
        closed_at REAL,
        lap INTEGER NOT NULL,
        reused INTEGER NOT NULL,
        announcement BLOB NOT NULL,
        PRIMARY KEY (task, number)
    );
    CREATE INDEX unsettled ON rounds (task, number) WHERE state != 'settled';

    -- A round's large parts, apart so that changing its state does not rewrite them.
    CREATE TABLE parts (
        task TEXT NOT NULL,
        round INTEGER NOT NULL,
        name TEXT NOT NULL,
        content BLOB NOT NULL,
        UNIQUE (name, task, round)
    );

    -- `signed` is the answer as its node signed it, and `epsilon` and `delta` what it is charged for.
    CREATE TABLE answers (
        task TEXT NOT NULL,
        round INTEGER NOT NULL,
        node TEXT NOT NULL,
        epsilon REAL,
        delta REAL,
        signed BLOB NOT NULL,
        UNIQUE (task, round, node)
    );

    -- An account is "task NAME" for declared spends, and "table NUMBER" for metered ones.
    CREATE TABLE training_tables (number INTEGER PRIMARY KEY, source TEXT NOT NULL, header TEXT NOT NULL);
    CREATE TABLE spends (
        account TEXT NOT NULL,
        node TEXT NOT NULL,
        epsilon REAL NOT NULL,
        delta REAL NOT NULL,
        UNIQUE (account, node)
    );
    CREATE TABLE readings (
        account TEXT NOT NULL,
        node TEXT NOT NULL,
        query TEXT NOT NULL,
        content TEXT NOT NULL,
        UNIQUE (account, node, query)
    );

    -- Rows without a label that were asked. `held` is the latest answer of one that is to be asked again.
    CREATE TABLE work (task TEXT, key INTEGER, asks INTEGER NOT NULL, held TEXT, PRIMARY KEY (task, key)) WITHOUT ROWID;

    -- Lines on their way to a consensus file. `start` is where in the file they began to be written.
    CREATE TABLE deliveries (number INTEGER PRIMARY KEY, task TEXT NOT NULL, start INTEGER, content BLOB NOT NULL);

    -- A result is its `head` with its lines as "nodes". A task's standings are the lines of its latest
    -- result that is not void, so what is stored and what was signed cannot drift apart.
    CREATE TABLE results (
        sequence INTEGER PRIMARY KEY,
        task TEXT NOT NULL,
        round INTEGER NOT NULL,
        void INTEGER NOT NULL,
        hash TEXT NOT NULL,
        head TEXT NOT NULL,
        weights BLOB NOT NULL,
        UNIQUE (task, round)
    );
    CREATE INDEX results_of_task ON results (task, sequence);

    -- For display only: a statement adds up the lines themselves.
    CREATE TABLE totals (node TEXT PRIMARY KEY, paid INTEGER NOT NULL, sequence INTEGER NOT NULL) WITHOUT ROWID;

    -- The answers of results up to this one have been dropped.
    CREATE TABLE pruned (sequence INTEGER NOT NULL);
    INSERT INTO pruned VALUES (0);

    CREATE TABLE lines (
        sequence INTEGER NOT NULL,
        node TEXT NOT NULL,
        place INTEGER NOT NULL,
        payout INTEGER NOT NULL,
        content TEXT NOT NULL,
        UNIQUE (sequence, node)
    );
    """,
    """
    -- How each of a task's files is read, as JSON.
    CREATE TABLE formats (task TEXT, file BLOB, content TEXT NOT NULL, PRIMARY KEY (task, file));
    -- Without an id, a row of work goes by its number. `turn` counts the rows that have had that number.
    CREATE TABLE row_numbers (
        task TEXT, number INTEGER, key INTEGER, turn INTEGER NOT NULL, PRIMARY KEY (task, number, key)
    ) WITHOUT ROWID;
    -- How often each event that must not be undone has happened since this step.
    CREATE TABLE progress (event TEXT PRIMARY KEY, count INTEGER NOT NULL) WITHOUT ROWID;
    -- `paid` becomes text, because a sum past 2^63 would turn into a float.
    ALTER TABLE totals RENAME TO old_totals;
    CREATE TABLE totals (node TEXT PRIMARY KEY, paid TEXT NOT NULL, sequence INTEGER NOT NULL) WITHOUT ROWID;
    -- only sqlite
    INSERT INTO totals SELECT node, iif(typeof(paid) = 'real', 0, paid), sequence FROM old_totals;
    -- only sqlite
    INSERT INTO totals SELECT node, payout, 0 FROM old_totals CROSS JOIN lines USING (node)
        WHERE typeof(paid) = 'real' ON CONFLICT (node) DO UPDATE SET paid = exact_add(paid, excluded.paid);
    DROP TABLE old_totals;
    """,
    """
    ALTER TABLE rounds ADD COLUMN for_requests INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX ordinary_rounds ON rounds (task, number) WHERE for_requests = 0;
    -- A request is kept for ever, so that a repeat is known. `content` is its rows while it waits, and then its
    -- sealed answer until that is pruned.
    CREATE TABLE requests (
        id TEXT PRIMARY KEY,
        task TEXT NOT NULL,
        customer TEXT NOT NULL,
        attempt BLOB NOT NULL,
        row_count INTEGER NOT NULL,
        size INTEGER NOT NULL,
        state TEXT NOT NULL CHECK (state IN ('waiting', 'alone', 'answered', 'failed')),
        changed_at REAL NOT NULL,
        reason TEXT,
        content BLOB
    );
    CREATE INDEX held_requests ON requests (state, changed_at) WHERE content IS NOT NULL;
    ALTER TABLE answers ADD COLUMN revision INTEGER NOT NULL DEFAULT 0;
    -- Every key that has been a member, with its latest account.
    CREATE TABLE accounts (node TEXT PRIMARY KEY, account TEXT) WITHOUT ROWID;
    -- The first result that lists the node.
    ALTER TABLE totals ADD COLUMN first INTEGER NOT NULL DEFAULT 1;
    CREATE TEMP TABLE firsts (node TEXT PRIMARY KEY, first INTEGER);
    INSERT INTO firsts SELECT node, min(sequence) FROM lines GROUP BY node;
    UPDATE totals SET first = coalesce((SELECT first FROM firsts WHERE firsts.node = totals.node), 1);
    DROP TABLE firsts;
    -- See line_blocks.py. The weights are compressed too.
    CREATE TABLE line_blocks (
        sequence INTEGER, first_node TEXT, content BLOB NOT NULL, PRIMARY KEY (sequence, first_node)
    );
    -- only sqlite
    INSERT INTO line_blocks SELECT sequence, min(node), pack_lines(node, place, payout, content)
        FROM (SELECT *, (row_number() OVER (PARTITION BY sequence ORDER BY node) - 1) / 96 AS block FROM lines)
        GROUP BY sequence, block;
    DROP TABLE lines;
    ALTER TABLE results ADD COLUMN settled_at TEXT;
    -- only sqlite
    UPDATE results SET weights = compress(weights), settled_at = json_extract(head, '$.settled_at');
    -- Each leader takes a higher epoch, and every transaction that writes checks it. `summary` tells a standby what the
    -- leader runs. `renewed_at` is its lease, by the database's clock.
    CREATE TABLE leadership (epoch INTEGER PRIMARY KEY, renewed_at REAL NOT NULL, summary TEXT);
    INSERT INTO leadership VALUES (0, 0, NULL);
    -- only postgres
    CREATE FUNCTION exact_add(text, text) RETURNS text LANGUAGE sql IMMUTABLE RETURN ($1::numeric + $2::numeric)::text;
    -- only postgres
    ALTER TABLE answers ALTER signed SET STORAGE EXTERNAL;
    -- By UTC day. The customer '' stands for all of them together.
    CREATE TABLE usage (
        task TEXT, day TEXT, customer TEXT, account TEXT, asked INTEGER NOT NULL, answered INTEGER NOT NULL,
        PRIMARY KEY (task, day, customer)
    ) WITHOUT ROWID;
    """,
    """
    -- PostgreSQL cannot change the rows of a published table that has no primary key. SQLite's have their row id.
    -- only postgres
    ALTER TABLE meritnet_format ADD PRIMARY KEY (version);
    -- only postgres
    ALTER TABLE owner ADD PRIMARY KEY (coordinator);
    -- only postgres
    ALTER TABLE pruned ADD PRIMARY KEY (sequence);
    -- only postgres
    ALTER TABLE parts DROP CONSTRAINT parts_name_task_round_key, ADD PRIMARY KEY (name, task, round);
    -- only postgres
    ALTER TABLE answers DROP CONSTRAINT answers_task_round_node_key, ADD PRIMARY KEY (task, round, node);
    -- only postgres
    ALTER TABLE spends DROP CONSTRAINT spends_account_node_key, ADD PRIMARY KEY (account, node);
    -- only postgres
    ALTER TABLE readings DROP CONSTRAINT readings_account_node_query_key, ADD PRIMARY KEY (account, node, query);
    """,
    """
    -- See domain/requests.py. An answer is kept until `keep_answers` has passed.
    CREATE TABLE served (
        id TEXT,
        customer TEXT,
        task TEXT,
        row_count INTEGER NOT NULL,
        attempts BLOB,
        answered_at REAL NOT NULL,
        expires_at REAL NOT NULL,
        content BLOB,
        account TEXT,
        cost INTEGER NOT NULL,
        given BLOB,
        feedback BLOB,
        PRIMARY KEY (id, customer, task)
    );
    CREATE INDEX served_by_time ON served (answered_at);
    -- Earlier answers were sealed to their customers, so a repeat is answered anew, but not billed again.
    -- Their ids were promised to be known for ever, so they get a time that is never pruned.
    -- A request that still waited was not billed, and is answered when its customer asks again.
    INSERT INTO served SELECT id, customer, task, row_count, NULL, 1e18, 1e18, NULL, NULL, 0, NULL, NULL
        FROM requests WHERE state = 'answered';
    DROP TABLE requests;
    -- By UTC day. The account is '' for none. A row without a customer only says that its day has begun.
    CREATE TABLE bills (
        customer TEXT, task TEXT, day TEXT, account TEXT, answered INTEGER NOT NULL, credited INTEGER NOT NULL,
        cost INTEGER NOT NULL, PRIMARY KEY (customer, task, day, account)
    ) WITHOUT ROWID;
    INSERT INTO bills SELECT customer, task, day, coalesce(account, ''), answered, 0, 0 FROM usage
        WHERE customer != '';
    DROP TABLE usage;
    -- Rows whose fees are earned, and are not yet in a result.
    CREATE TABLE fees (
        task TEXT, node TEXT, price INTEGER, is_check INTEGER, row_count INTEGER NOT NULL,
        PRIMARY KEY (task, node, price, is_check)
    ) WITHOUT ROWID;
    -- See domain/routes.py.
    CREATE TABLE routes (task TEXT PRIMARY KEY, content TEXT NOT NULL);
    CREATE TABLE suspensions (task TEXT, node TEXT, content TEXT NOT NULL, PRIMARY KEY (task, node));
    CREATE TABLE quality (
        task TEXT, source TEXT, day TEXT, node TEXT, row_count INTEGER NOT NULL, loss REAL NOT NULL,
        PRIMARY KEY (task, source, day, node)
    ) WITHOUT ROWID;
    -- The labelled rows that were sent as checks. Dear ones are `counted` several times towards the day's limit.
    CREATE TABLE checks (
        task TEXT, number INTEGER, day TEXT NOT NULL, is_routine INTEGER NOT NULL, counted INTEGER NOT NULL,
        row_keys BLOB NOT NULL, PRIMARY KEY (task, number)
    );
    """,
]

FORMAT_WITH_SERVING = 5
EARLIER_BILLS = (
    "SELECT customer, task, day, coalesce(account, '') AS account, answered, 0 AS credited, 0 AS cost "
    "FROM usage WHERE customer != ''"
)

# For each step after the first: what lets a reader use a ledger that has not taken it, without changing that ledger.
STAND_INS = [
    """
    CREATE TEMP TABLE formats (task, file, content);
    CREATE TEMP TABLE progress (event, count);
    """,
    """
    CREATE TEMP VIEW rounds AS SELECT *, 0 AS for_requests FROM main.rounds;
    CREATE TEMP TABLE usage (task, day, customer, account, asked, answered);
    CREATE TEMP TABLE accounts (node, account);
    CREATE TEMP VIEW totals AS SELECT node, paid, sequence, 1 AS first FROM main.totals;
    CREATE TEMP VIEW line_blocks AS
        SELECT sequence, '' AS first_node, pack_lines(node, place, payout, content) AS content
        FROM main.lines GROUP BY sequence;
    CREATE TEMP VIEW results AS SELECT sequence, task, round, void, hash, head, compress(weights) AS weights,
        json_extract(head, '$.settled_at') AS settled_at FROM main.results;
    """,
    "",  # a reader needs no primary keys
    f"""
    CREATE TEMP VIEW bills AS {EARLIER_BILLS};
    CREATE TEMP TABLE fees (task, node, price, is_check, row_count);
    CREATE TEMP TABLE routes (task, content);
    CREATE TEMP TABLE checks (task, number, day, is_routine, counted, row_keys);
    """,
]

# Those that a copy of a ledger takes along.
TABLES = [
    "owner",
    "tasks",
    "rules",
    "rounds",
    "parts",
    "answers",
    "training_tables",
    "spends",
    "readings",
    "work",
    "deliveries",
    "results",
    "totals",
    "pruned",
    "formats",
    "row_numbers",
    "progress",
    "served",
    "accounts",
    "line_blocks",
    "bills",
    "fees",
    "routes",
    "suspensions",
    "quality",
    "checks",
]

_POSTGRES_TYPES = {
    "BLOB": "BYTEA",
    "INTEGER": "BIGINT",
    "REAL": "DOUBLE PRECISION",
    "TEXT": 'TEXT COLLATE "C"',
    "WITHOUT ROWID": "",
}


def script_for(step: str, dialect: str) -> str:
    script = re.sub(rf"-- only (?!{dialect})[^;]*;", "", step)
    types = rf"\b({'|'.join(_POSTGRES_TYPES)})\b"
    return re.sub(types, lambda found: _POSTGRES_TYPES[found[0]], script) if dialect == "postgres" else script
