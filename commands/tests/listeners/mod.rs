//! `[[listener]]`, `[policy.NAME]`, and running on a mosquitto.conf.

mod certificates;
mod mosquitto;
mod mounts;
mod policies;
mod rules;
mod sockets;
mod switch;

use std::fs;
use std::io::Write;
use std::net::TcpStream;

use serde_json::Value;

use crate::support::mqtt::Property::*;
use crate::support::mqtt::{ByteStream, Client, Connect, Message, tcp};
use crate::support::{Broker, SHARD_COUNTS, Setup, Signal, eventually, free_port, run, rusquitto, with_brokers};

/// A plain listener on a free port of loopback.
fn listener(name: &str, rest: &str) -> String {
    listener_of("mqtt", name, rest)
}

fn listener_of(scheme: &str, name: &str, rest: &str) -> String {
    format!("[[listener]]\nname = '{name}'\nurl = '{scheme}://127.0.0.1:0'\n{rest}\n")
}

fn news(topic: &str) -> Message {
    Message::new(topic, topic).qos(1)
}

impl Broker {
    /// What `ctl status` says of a listener.
    #[track_caller]
    fn listener(&self, name: &str) -> Value {
        let status = self.ctl_json(&["status"]);
        let found = status["listeners"].as_array().unwrap().iter().find(|listener| listener["name"] == name);
        found.unwrap_or_else(|| panic!("no listener {name} in {status}")).clone()
    }

    #[track_caller]
    fn socket(&self, listener: &str) -> TcpStream {
        tcp(self.listener(listener)["addresses"][0].as_str().unwrap().parse().unwrap())
    }

    #[track_caller]
    pub fn enter(&self, listener: &str, connect: &Connect) -> Client {
        connect.over(self.socket(listener))
    }

    /// The code in the CONNACK.
    #[track_caller]
    fn answer(&self, listener: &str, connect: &Connect) -> u8 {
        connect.attempt(self.socket(listener)).connack.code
    }
}

/// Whether anything at all comes back for a CONNECT.
fn is_answered(mut stream: impl ByteStream) -> bool {
    stream.write_all(&Connect::new("probe").encode()).and_then(|()| stream.read_exact(&mut [0])).is_ok()
}
