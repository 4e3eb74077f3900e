-- A database of schema version 1, left by a program that was killed. Every later version must open it whole.
-- Never edit this file.
CREATE TABLE chats (
	id         INTEGER PRIMARY KEY AUTOINCREMENT,
	title      TEXT NOT NULL,
	pinned     INTEGER NOT NULL DEFAULT 0,
	updated    INTEGER NOT NULL,
	options    TEXT NOT NULL,
	deleted_by TEXT
);
CREATE TABLE messages (
	id         INTEGER PRIMARY KEY AUTOINCREMENT,
	chat       INTEGER NOT NULL REFERENCES chats ON DELETE CASCADE,
	parent     INTEGER NOT NULL,
	visited    INTEGER NOT NULL,
	role       TEXT NOT NULL,
	created    INTEGER NOT NULL,
	finish     TEXT NOT NULL DEFAULT '',
	written_by TEXT,
	stats      TEXT NOT NULL DEFAULT '',
	reasoning  TEXT NOT NULL,
	text       TEXT NOT NULL
);
CREATE INDEX messages_by_chat ON messages (chat, visited, parent);
CREATE INDEX messages_by_parent ON messages (parent);
CREATE INDEX messages_being_written ON messages (written_by) WHERE written_by IS NOT NULL;
CREATE TABLE pieces (
	id        INTEGER PRIMARY KEY,
	message   INTEGER NOT NULL REFERENCES messages ON DELETE CASCADE,
	reasoning TEXT NOT NULL,
	text      TEXT NOT NULL
);
CREATE TABLE files (
	hash TEXT PRIMARY KEY,
	data BLOB NOT NULL
);
CREATE TABLE attachments (
	id      INTEGER PRIMARY KEY,
	message INTEGER NOT NULL REFERENCES messages ON DELETE CASCADE,
	kind    TEXT NOT NULL,
	name    TEXT NOT NULL,
	size    INTEGER NOT NULL,
	hash    TEXT NOT NULL REFERENCES files
);
CREATE INDEX attachments_by_message ON attachments (message);
CREATE INDEX attachments_by_hash ON attachments (hash);
CREATE TABLE presets (
	name    TEXT PRIMARY KEY,
	options TEXT NOT NULL
);
CREATE VIRTUAL TABLE search USING fts5 (text, content = messages, content_rowid = id, tokenize = trigram);
CREATE TRIGGER message_added AFTER INSERT ON messages BEGIN
	INSERT INTO search (rowid, text) VALUES (new.id, new.text);
END;
CREATE TRIGGER message_changed AFTER UPDATE OF text ON messages BEGIN
	INSERT INTO search (search, rowid, text) VALUES ('delete', old.id, old.text);
	INSERT INTO search (rowid, text) VALUES (new.id, new.text);
END;
CREATE TRIGGER message_removed AFTER DELETE ON messages BEGIN
	INSERT INTO search (search, rowid, text) VALUES ('delete', old.id, old.text);
END;
INSERT INTO chats VALUES (1, 'A sign, 招牌', 1, 1798761600000, '{"system":"Be brief.","think":true,"effort":"low","temperature":0.5,"top_k":20,"top_p":0.9,"min_p":0.05,"presence_penalty":1.5,"frequency_penalty":0.25,"repetition_penalty":1.1,"seed":18446744073709551615}', NULL);
INSERT INTO chats VALUES (2, 'Deleted', 0, 1798761600000, '{}', 'ENDED');
INSERT INTO messages VALUES (1, 1, 0, 1, 'user', 1798761600000, '', NULL, '', '', 'What does it say?');
INSERT INTO messages VALUES (2, 1, 1, 2, 'assistant', 1798761600000, 'cancelled', NULL, '{"model":"Tiny","card":"Arc","device":"sycl","engine":{"device":"sycl","projector":"p.gguf","mtp":"off","threads":1,"max_context":2,"vision_tokens":3,"kv_int8":true,"drafts":4,"hold_drafts":true,"expert_cache_fixed":true,"expert_cache_slots":5,"expert_cache_bytes":6,"vram_limit_bytes":7,"vram_reserve_bytes":8,"grf":256},"options":{"effort":"low"},"tokens":1,"dropped_messages":2,"prompt_tokens":4,"reused_tokens":5,"prefill_tok_s":6.5,"decode_tok_s":7.5,"first_token_ns":9000000,"thinking_ns":3000000000,"picture_ns":8000000,"drafted":11,"accepted":10,"expert_hit_rate":0.75}', 'Read it.', 'It says 每日营业.
```go
open(');
INSERT INTO messages VALUES (3, 1, 1, 3, 'assistant', 1798761600000, '', 'ENDED', '{"model":"Tiny","engine":{},"options":{},"tokens":0,"prompt_tokens":0,"reused_tokens":0,"prefill_tok_s":0,"decode_tok_s":0,"first_token_ns":0}', '', '');
INSERT INTO messages VALUES (4, 1, 2, 4, 'user', 1798761600000, '', NULL, '', '', 'Thanks');
INSERT INTO messages VALUES (5, 2, 0, 1, 'user', 1798761600000, '', NULL, '', '', 'private');
INSERT INTO pieces VALUES (1, 3, 'Hm.', 'Open ');
INSERT INTO pieces VALUES (2, 3, '', 'dai');
INSERT INTO files VALUES ('610f5ae4d76e332636a17bd357fd6ce99029316a99d320280d4d77a746bf29e8', X'474946383961');
INSERT INTO files VALUES ('acc2d5108a6eb813274dc4d74579d4ebdfeea2ba37a457190457cb08a72b1d01', X'606060676F0A780A6060600A');
INSERT INTO attachments VALUES (1, 1, 'picture', 'sign.gif', 6, '610f5ae4d76e332636a17bd357fd6ce99029316a99d320280d4d77a746bf29e8');
INSERT INTO attachments VALUES (2, 1, 'text', 'notes_[1].md', 12, 'acc2d5108a6eb813274dc4d74579d4ebdfeea2ba37a457190457cb08a72b1d01');
INSERT INTO presets VALUES ('Brief', '{"system":"Be brief.","think":true,"effort":"low","temperature":0.5,"top_k":20,"top_p":0.9,"min_p":0.05,"presence_penalty":1.5,"frequency_penalty":0.25,"repetition_penalty":1.1,"seed":18446744073709551615}');
PRAGMA user_version = 1;
