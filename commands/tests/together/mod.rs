//! Features that meet. Each story is written once, and runs on lone brokers and on a cluster.

mod edge;
mod mounts;
mod site;
mod tenants;

use std::ops::Range;

use serde_json::{Value, json};

use crate::support::mqtt::{Client, Connect, Message};
use crate::support::{Broker, Setup, eventually};
use site::{Layout, Site};

fn numbered(topic: &str, numbers: Range<usize>) -> impl Iterator<Item = Message> {
    numbers.map(move |number| Message::new(topic, number.to_string()).qos(1))
}

#[track_caller]
fn expect_numbers(client: &mut Client, topic: &str, numbers: Range<usize>) {
    for number in numbers {
        let message = client.receive();
        assert_eq!((&*message.topic, message.text()), (topic, &*number.to_string()));
    }
}

/// The values of `field` in the entries of a list.
fn column(list: &Value, field: &str) -> Vec<Value> {
    list.as_array().unwrap().iter().map(|entry| entry[field].clone()).collect()
}
