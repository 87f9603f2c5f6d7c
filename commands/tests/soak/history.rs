//! A history that is small enough to turn over many times.

use std::fs;

use serde_json::Value;

use crate::persistence::traffic::number_in;
use crate::support::mqtt::Property;
use crate::support::{Broker, eventually};

pub const MAX_BYTES: u64 = 1 << 20;
/// A stream at QoS 2, of which the broker takes each number once.
const TOPIC: &str = "stream/mqtt/2";

#[track_caller]
pub fn assert_within_its_size(broker: &Broker) {
    // Listed first, so that a file that has made room and the one that took it are never both counted in full.
    let mut files = Vec::from_iter(fs::read_dir(broker.path("history")).unwrap().map(|file| file.unwrap().path()));
    files.sort_unstable();
    let bytes: u64 = files.iter().rev().filter_map(|file| Some(fs::metadata(file).ok()?.len())).sum();
    assert!(bytes <= MAX_BYTES, "the history takes {bytes} bytes");
}

/// For a broker that has been up for the last five seconds.
#[track_caller]
pub fn assert_it_answers(broker: &Broker) {
    eventually("the history tells of a message that was acknowledged", || {
        let told = broker.operate("why", &["--json", "--since", "5s", "-t", TOPIC]).expect_code(0).stdout;
        let told: Value = serde_json::from_str(&told).unwrap();
        let mut recipients =
            told["messages"].as_array().unwrap().iter().flat_map(|it| it["recipients"].as_array().unwrap());
        recipients.any(|it| it["client_id"] == format!("sub-{TOPIC}") && it["outcome"] == "acknowledged")
    });

    let mut reader = broker.client("historian").subscribed(&format!("$history/5s/{TOPIC}"), 1);
    let is_time = |it: &Property| matches!(it, Property::User(name, _) if name == "time");
    let mut message = reader.receive();
    assert!(message.properties.iter().any(is_time), "the replay has no past");
    while message.properties.iter().any(is_time) {
        let earlier = number_in(&std::mem::replace(&mut message, reader.receive()));
        assert_eq!(number_in(&message), earlier + 1, "the replay has a gap or a repeat");
    }
}

#[track_caller]
pub fn assert_it_has_turned_over(broker: &Broker) {
    assert!(!broker.path("history/0000000001.history").exists(), "the history never came near its size");
}
