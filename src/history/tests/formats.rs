//! What one node of a cluster asks of another's history, and is told.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::*;
use crate::history::{Found, Lookup, encode_item};
use crate::message::Mark;
use crate::realm::RealmId;

/// A field may be added, so only those that are in `old` have to come back.
fn has_all_of(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(_), Value::Object(old)) => old.iter().all(|(key, old)| has_all_of(&new[key], old)),
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| has_all_of(new, old))
        }
        _ => new == old,
    }
}

fn assert_survives<T: Serialize + DeserializeOwned>(old: Value) {
    let new = serde_json::to_value(serde_json::from_value::<T>(old.clone()).unwrap()).unwrap();
    assert!(has_all_of(&new, &old), "{new}");
}

#[test]
fn lookups_and_their_answers_keep_their_format() {
    let question = json!({"since": 1, "until": 2, "realm": "r", "patterns": ["#"], "from": "a", "to": "b", "limit": 3});
    assert_survives::<Question>(question);
    assert_survives::<Vec<Scope>>(json!([{"One": "Broker"}, {"One": {"Managed": 1}}, {"All": [2]}]));
    let message = json!({"id": "a1", "time": 1, "retain": true, "owner": {"Named": 2}});
    assert_survives::<Vec<Lookup>>(json!([
        {"SentTo": "b"},
        {"Messages": [161]},
        {"Steps": {"messages": [message], "is_partial": true}},
        {"Causes": [{"clients": ["a"], "topics": ["t"]}, {"first": 1, "last": 2}]},
    ]));

    let received = json!({"id": "a1", "time": 1, "realm": "r", "topic": "t", "from": "a", "qos": 1, "retain": true,
        "will": true, "bytes": 2, "fate": "no_subscriber", "reason": "why", "node": "n"});
    let progress = json!({"awaits_ack": true, "is_on_disk": true, "waiting": 1});
    let recipient = json!({"client_id": "b", "outcome": "queued", "time": 1, "reason": "why", "group": true});
    assert_survives::<Found>(json!({
        "marks": [161],
        "messages": [["Broker", received]],
        "recipient_lists": [{"recipients": [[progress, recipient]], "has_more": true}],
        "events": [{"realm": "r", "time": 1, "event": "session_ended", "client_id": "b"}],
        "more": true,
        "restarts": [{"time": 1, "event": "started"}],
        "recorded_since": 1,
        "is_beyond": true,
        "gaps": [{"time": 1, "event": "gap", "until": 2, "messages": 3}],
    }));
}

#[test]
fn the_items_of_a_replay_keep_their_format() {
    let content = Content { qos: QoS::ExactlyOnce, retain: true, ..Content::plain(RealmId(9), "t", b"hi") };
    let message = Recalled::Message((5, Mark::from_number(6).unwrap()), Message::new(&content));
    let mut bytes = Vec::new();

    for item in [Some(&message), Some(&Recalled::Notice("{}".into())), None] {
        encode_item(item, &mut bytes);
    }

    assert_eq!(bytes, b"\x0b\x02\x05\x06\x02\x01\x01t\x00\x02hi\x04\x01\x02{}\x01\x00");
}
