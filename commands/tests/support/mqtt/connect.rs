//! CONNECT, and the ways to send it.

use super::wire::{Field, frame, string};
use super::{ByteStream, Client, Message, Packet, Property, tcp};
use crate::support::Broker;

/// By default MQTT 5, with Clean Start and no keep-alive.
#[derive(Clone, Debug, Default)]
pub struct Connect {
    /// The protocol level: 3, 4 or 5, and a bridge adds 0x80.
    pub level: u8,
    pub client_id: String,
    pub clean_start: bool,
    pub keep_alive: u16,
    pub will: Option<Message>,
    pub username: Option<String>,
    pub password: Option<String>,
    /// Left out below MQTT 5.
    pub properties: Vec<Property>,
}

impl Connect {
    pub fn new(client_id: &str) -> Self {
        Self { level: 5, client_id: client_id.to_owned(), clean_start: true, ..Self::default() }
    }

    pub fn level(self, level: u8) -> Self {
        Self { level, ..self }
    }

    /// Resumes the session if there is one, and keeps it for an hour.
    pub fn persistent(self) -> Self {
        self.expiring_after(3600)
    }

    pub fn expiring_after(self, seconds: u32) -> Self {
        Self { clean_start: false, ..self }.with(Property::SessionExpiry(seconds))
    }

    pub fn keep_alive(self, keep_alive: u16) -> Self {
        Self { keep_alive, ..self }
    }

    pub fn will(self, will: Message) -> Self {
        Self { will: Some(will), ..self }
    }

    pub fn login(self, username: &str, password: &str) -> Self {
        Self { username: Some(username.to_owned()), password: Some(password.to_owned()), ..self }
    }

    pub fn with(mut self, property: Property) -> Self {
        self.properties.push(property);
        self
    }

    /// Connects to the plain port, and has to be accepted.
    #[track_caller]
    pub fn to(&self, broker: &Broker) -> Client {
        self.over(tcp(broker.address("mqtt")))
    }

    #[track_caller]
    pub fn over(&self, stream: impl ByteStream + 'static) -> Client {
        let client = self.attempt(stream);
        assert_eq!(client.connack.code, 0, "{} was refused: {:?}", self.client_id, client.connack);
        client
    }

    /// The code with which the plain port refuses it before closing.
    #[track_caller]
    pub fn refusal(&self, broker: &Broker) -> u8 {
        let mut client = self.attempt(tcp(broker.address("mqtt")));
        assert!(client.connack.code != 0 && !client.connack.session_present, "{:?}", client.connack);
        assert_eq!(client.next(), Packet::Closed);
        client.connack.code
    }

    /// Sends it and reads the CONNACK, whatever its code.
    #[track_caller]
    pub fn attempt(&self, stream: impl ByteStream + 'static) -> Client {
        let mut client = Client::new(stream, self.level);
        client.send(self.encode());
        client.read_connack();
        client
    }

    /// Likewise to a broker that may go away. `None` if it does so before its CONNACK, or says there that it will.
    #[track_caller]
    pub fn try_over(&self, stream: impl ByteStream + 'static) -> Option<Client> {
        let mut client = Client::new(stream, self.level).expecting_cuts();
        client.send(self.encode());
        match client.next() {
            // "Server unavailable" and "Server shutting down".
            Packet::ConnAck(connack) if matches!(connack.code, 3 | 0x88 | 0x8B) => return None,
            Packet::ConnAck(connack) => client.connack = connack,
            Packet::Closed => return None,
            other => panic!("{} got {other:?}", self.client_id),
        }
        Some(client)
    }

    pub fn encode(&self) -> Vec<u8> {
        let will_flags = self.will.as_ref().map_or(0, |will| 4 + 8 * will.qos + 32 * u8::from(will.retain));
        let login_flags = 128 * u8::from(self.username.is_some()) + 64 * u8::from(self.password.is_some());
        let mut body = string(if self.level % 128 == 3 { "MQIsdp" } else { "MQTT" });
        body.extend([self.level, login_flags + will_flags + 2 * u8::from(self.clean_start)]);
        self.keep_alive.put(&mut body);
        if self.level == 5 {
            self.properties.put(&mut body);
        }
        self.client_id.put(&mut body);
        if let Some(will) = &self.will {
            if self.level == 5 {
                will.properties.put(&mut body);
            }
            will.topic.put(&mut body);
            will.payload.put(&mut body);
        }
        for text in self.username.iter().chain(&self.password) {
            text.put(&mut body);
        }
        frame(0x10, &body)
    }
}

impl Broker {
    /// An anonymous MQTT 5 client with no lasting session.
    #[track_caller]
    pub fn client(&self, client_id: &str) -> Client {
        Connect::new(client_id).to(self)
    }
}
