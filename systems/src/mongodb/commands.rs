//! Operations as MongoDB's commands, and its replies and errors as answers.
//!
//! A key is a document `{_id, value, writes}`. A command that changes nothing is not replicated, so
//! a deposed primary could acknowledge it from stale data, even with `w: majority`. Every write
//! therefore raises `writes`, a cas that does not match included, and a delete stores a null.

use std::time::Duration;

use bson::spec::BinarySubtype;
use bson::{Binary, Bson, Document, doc};
use quorumbox_node::client::Answer;
use quorumbox_node::{Key, Operation, Outcome, Reason, Value};

use super::settings::{Mongodb, WriteConcern};

pub(super) const DATABASE: &str = "quorumbox";
pub(super) const COLLECTION: &str = "keys";

const MAX_TIME_EXPIRED: i32 = 50;
const WRITE_CONCERN_TIMEOUT: i32 = 64;
const SHUTDOWN_IN_PROGRESS: i32 = 91;
const PRIMARY_STEPPED_DOWN: i32 = 189;
const NOT_WRITABLE_PRIMARY: i32 = 10107;
const INTERRUPTED_AT_SHUTDOWN: i32 = 11600;
const INTERRUPTED_BY_STATE_CHANGE: i32 = 11602;
const NOT_PRIMARY_NO_SECONDARY_OK: i32 = 13435;
const NOT_PRIMARY_OR_SECONDARY: i32 = 13436;

/// The server stops waiting for other nodes after `deadline`, which frees its thread.
pub(super) fn command(
    settings: &Mongodb,
    deadline: Duration,
    key: &Key,
    operation: &Operation,
) -> Document {
    let id = str::from_utf8(key).map_or_else(|_| stored(Some(key)), Bson::from);
    let timeout = i32::try_from(deadline.as_millis()).unwrap_or(i32::MAX).max(1);
    let w = match settings.write_concern {
        WriteConcern::Majority => Bson::from("majority"),
        WriteConcern::Nodes(nodes) => Bson::from(i32::from(nodes)),
    };
    let concern = doc! {"w": w, "j": settings.journal, "wtimeout": timeout};
    let set = |value| {
        let change = doc! {"$set": {"value": stored(value)}, "$inc": {"writes": 1}};
        doc! {
            "update": COLLECTION,
            "updates": [{"q": {"_id": &id}, "u": change, "upsert": true}],
            "writeConcern": &concern,
            "$db": DATABASE,
        }
    };
    match operation {
        Operation::Get => doc! {
            "find": COLLECTION,
            "filter": {"_id": &id},
            "readConcern": {"level": settings.read_concern.level()},
            "maxTimeMS": timeout,
            "$db": DATABASE,
        },
        Operation::Put(value) => set(Some(value)),
        Operation::Delete => set(None),
        Operation::Cas { expect, value } => {
            let matches = doc! {"$eq": [{"$ifNull": ["$value", null]}, stored(expect.as_ref())]};
            doc! {
                "findAndModify": COLLECTION,
                "query": {"_id": &id},
                "update": [{"$set": {
                    "value": {"$cond": [matches, stored(Some(value)), "$value"]},
                    "writes": {"$add": [{"$ifNull": ["$writes", 0]}, 1]},
                }}],
                "upsert": true,
                "writeConcern": &concern,
                "$db": DATABASE,
            }
        }
    }
}

pub(super) fn answer(operation: &Operation, reply: &Document) -> Answer {
    // This comes with `ok: 1`. The primary has made the write, and may yet roll it back.
    if let Ok(error) = reply.get_document("writeConcernError") {
        return Answer::Abandoned(reason(error));
    }
    if let Some(error) = first(reply, "writeErrors") {
        return Answer::Abandoned(reason(error));
    }
    if !is_ok(reply) {
        return match reply.get_i32("code") {
            Ok(NOT_WRITABLE_PRIMARY | NOT_PRIMARY_NO_SECONDARY_OK | NOT_PRIMARY_OR_SECONDARY) => {
                Answer::Refused(Reason::NoLeader)
            }
            _ => Answer::Abandoned(reason(reply)),
        };
    }
    Answer::Done(match operation {
        Operation::Get => Outcome::Read(found(reply).and_then(value_of)),
        Operation::Put(_) | Operation::Delete => Outcome::Written,
        Operation::Cas { expect, .. } => {
            let before = reply.get_document("value").ok().and_then(value_of);
            if before == *expect { Outcome::Written } else { Outcome::Mismatch(before) }
        }
    })
}

fn reason(error: &Document) -> Reason {
    match error.get_i32("code") {
        Ok(MAX_TIME_EXPIRED | WRITE_CONCERN_TIMEOUT) => Reason::Deadline,
        Ok(
            SHUTDOWN_IN_PROGRESS
            | PRIMARY_STEPPED_DOWN
            | NOT_WRITABLE_PRIMARY
            | INTERRUPTED_AT_SHUTDOWN
            | INTERRUPTED_BY_STATE_CHANGE,
        ) => Reason::NoLeader,
        _ => Reason::Server,
    }
}

pub(super) fn is_ok(reply: &Document) -> bool {
    reply.get_f64("ok").is_ok_and(|ok| ok == 1.0)
}

/// The first document in the reply to a `find`.
pub(super) fn found(reply: &Document) -> Option<&Document> {
    first(reply.get_document("cursor").ok()?, "firstBatch")
}

fn first<'a>(document: &'a Document, array: &str) -> Option<&'a Document> {
    document.get_array(array).ok()?.first()?.as_document()
}

fn stored(value: Option<&Value>) -> Bson {
    let binary = |value: &Value| Binary { subtype: BinarySubtype::Generic, bytes: value.to_vec() };
    value.map_or(Bson::Null, |value| binary(value).into())
}

fn value_of(document: &Document) -> Option<Value> {
    document.get_binary_generic("value").ok().map(|bytes| bytes.clone().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_is_refused_only_if_the_node_never_made_it() {
        let write = |reply| answer(&Operation::Delete, &reply);
        assert_eq!(write(doc! {"ok": 1.0, "n": 1}), Answer::Done(Outcome::Written));
        assert_eq!(write(doc! {"ok": 0.0, "code": 10107}), Answer::Refused(Reason::NoLeader));
        for (reply, reason) in [
            (doc! {"ok": 1.0, "n": 1, "writeConcernError": {"code": 64}}, Reason::Deadline),
            (doc! {"ok": 1.0, "n": 1, "writeConcernError": {"code": 10107}}, Reason::NoLeader),
            (doc! {"ok": 1.0, "n": 0, "writeErrors": [{"code": 11000}]}, Reason::Server),
            (doc! {"ok": 0.0, "code": 11602}, Reason::NoLeader),
            (doc! {}, Reason::Server),
        ] {
            assert_eq!(write(reply), Answer::Abandoned(reason));
        }
    }
}
