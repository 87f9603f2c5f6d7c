//! Numbered messages between clients that keep their side of MQTT's promise while the broker comes and goes.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, PoisonError, RwLock};
use std::thread;
use std::time::Duration;

use crate::support::mqtt::{ByteStream, Client, Connect, Message, Packet};
use crate::support::{Broker, Setup, Signal};

/// Opens a connection to the named listener.
type Connector<'a> = &'a (dyn Fn(&Broker, &str) -> Box<dyn ByteStream> + Sync);

/// What the clients of a stream connect to.
pub trait Brokers: Sync {
    /// `None` if the broker went away before its CONNACK.
    fn connect(&self, listener: &str, connect: &Connect) -> Option<Client>;

    fn is_winding_down(&self) -> bool;

    /// Whether a DISCONNECT with this code is to be expected.
    fn may_disconnect_with(&self, code: u8) -> bool;
}

/// Whichever broker is running in one directory.
pub struct RestartingBroker<'a> {
    broker: RwLock<Option<Broker>>,
    connector: Connector<'a>,
    winding_down: AtomicBool,
}

impl<'a> RestartingBroker<'a> {
    pub fn new(broker: Broker, connector: Connector<'a>) -> Self {
        Self { broker: RwLock::new(Some(broker)), connector, winding_down: AtomicBool::new(false) }
    }

    /// Runs the streams for as long as `meanwhile` takes, and then until each has delivered all that it published.
    pub fn run(&self, streams: &[Stream], meanwhile: impl FnOnce()) {
        thread::scope(|scope| {
            let _guard = KillOnPanic(self);
            for stream in streams {
                let subscriber = stream.subscribe(self);
                scope.spawn(move || self.guarded(|| stream.receive(self, subscriber)));
                scope.spawn(move || self.guarded(|| stream.publish(self)));
            }
            meanwhile();
            self.winding_down.store(true, Relaxed);
        });
    }

    /// If `work` fails the broker is killed, so that no other thread waits on.
    pub fn guarded<T>(&self, work: impl FnOnce() -> T) -> T {
        let _guard = KillOnPanic(self);
        work()
    }

    /// No restart happens during `act`.
    #[track_caller]
    pub fn with<T>(&self, act: impl FnOnce(&Broker) -> T) -> T {
        act(self.broker.read().unwrap().as_ref().expect("another thread has failed"))
    }

    #[track_caller]
    pub fn restart(&self, signal: Signal, change: impl FnOnce(Setup) -> Setup) {
        let mut broker = self.broker.write().unwrap();
        *broker = Some(change(broker.take().expect("another thread has failed").stopped(signal)).start());
    }
}

impl Brokers for RestartingBroker<'_> {
    fn connect(&self, listener: &str, connect: &Connect) -> Option<Client> {
        let client = connect.try_over(self.with(|broker| (self.connector)(broker, listener)))?;
        assert_eq!(client.connack.code, 0, "{} was refused", connect.client_id);
        Some(client)
    }

    fn is_winding_down(&self) -> bool {
        self.winding_down.load(Relaxed)
    }

    fn may_disconnect_with(&self, code: u8) -> bool {
        code == 0x8B
    }
}

struct KillOnPanic<'a>(&'a RestartingBroker<'a>);

impl Drop for KillOnPanic<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.broker.write().unwrap_or_else(PoisonError::into_inner).take();
        }
    }
}

/// A durable publisher and a durable subscriber. Every number has to arrive in order, and at QoS 2 only once.
pub struct Stream {
    pub topic: String,
    pub listener: &'static str,
    pub level: u8,
    pub qos: u8,
    pub retain: bool,
    pub size: usize,
    /// The publisher sends this many, waits for their acknowledgements, and rests.
    pub burst: usize,
    pub rest: Duration,
    /// Both cut their links after this many packets, and the subscriber then stays away for `absence`.
    pub packets_per_link: usize,
    pub absence: Duration,
    /// The subscriber stops reading for this long after each 256 messages.
    pub stall: Duration,
    /// How many different messages have arrived.
    pub progress: Progress,
    pub sent: Progress,
    pub acknowledged: Progress,
}

/// A count of messages.
#[derive(Default)]
pub struct Progress(Mutex<usize>, Condvar);

impl Progress {
    pub fn get(&self) -> usize {
        *self.0.lock().unwrap()
    }

    #[track_caller]
    pub fn wait_for_more(&self, more: usize) {
        let goal = self.get() + more;
        let waited = self.1.wait_timeout_while(self.0.lock().unwrap(), Duration::from_secs(60), |count| *count < goal);
        let timed_out = waited.unwrap().1.timed_out();
        assert!(!timed_out, "a stream has stopped at {}", self.get());
    }

    pub fn set(&self, count: usize) {
        *self.0.lock().unwrap() = count;
        self.1.notify_all();
    }
}

/// Follows the number in a stream's last message.
const LAST: &str = " last";

pub fn number_in(message: &Message) -> usize {
    message.text().trim_end_matches(LAST).trim_end().parse().unwrap()
}

pub fn is_last(message: &Message) -> bool {
    message.text().ends_with(LAST)
}

impl Stream {
    /// As fast as it goes, over plain TCP.
    pub fn new(topic: &str, level: u8, qos: u8) -> Self {
        let (rest, absence, stall, progress, sent, acknowledged) = Default::default();
        let (topic, listener, packets_per_link) = (topic.to_owned(), "mqtt", usize::MAX);
        Self {
            topic,
            listener,
            level,
            qos,
            retain: false,
            size: 64,
            burst: 40,
            rest,
            packets_per_link,
            absence,
            stall,
            progress,
            sent,
            acknowledged,
        }
    }

    fn connect(&self, role: &str) -> Connect {
        Connect::new(&format!("{role}-{}", self.topic)).level(self.level).persistent()
    }

    fn reconnect(&self, brokers: &dyn Brokers, role: &str) -> Client {
        std::iter::repeat_with(|| brokers.connect(self.listener, &self.connect(role))).flatten().next().unwrap()
    }

    pub fn publish(&self, brokers: &dyn Brokers) {
        // By number: the message, until its PUBREC leaves only a PUBREL to send.
        let mut open = BTreeMap::<usize, Option<Message>>::new();
        let (mut next, mut ended, mut resumed) = (0, false, false);
        let id_of = |number: usize| (number % 65_535 + 1) as u16;
        loop {
            let mut client = self.reconnect(brokers, "pub");
            assert!(client.connack.session_present || !resumed, "{}: the publisher's session is gone", self.topic);
            resumed = true;
            for (&number, message) in &open {
                match message {
                    Some(message) => drop(client.send_publish(Message { dup: true, ..message.clone() })),
                    None => client.send_ack(0x62, id_of(number)),
                }
            }
            for _ in 0..self.packets_per_link {
                if open.is_empty() {
                    self.acknowledged.set(next);
                    if ended {
                        return;
                    }
                    thread::sleep(self.rest);
                    ended = brokers.is_winding_down();
                    for _ in 0..if ended { 1 } else { self.burst } {
                        let text = format!("{next:<0$}{1}", self.size, if ended { LAST } else { "" });
                        let (id, qos, retain) = (id_of(next), self.qos, self.retain);
                        let message = Message { id, qos, retain, ..Message::new(&self.topic, text) };
                        client.send_publish(message.clone());
                        open.insert(next, Some(message));
                        next += 1;
                    }
                    self.sent.set(next);
                }
                let number_of = |id| *open.keys().find(|&&number| id_of(number) == id).expect("an identifier in use");
                match client.next() {
                    Packet::PubAck(ack) if ack.code == 0 => drop(open.remove(&number_of(ack.id))),
                    Packet::PubRec(ack) if ack.code == 0 => {
                        open.insert(number_of(ack.id), None);
                        client.send_ack(0x62, ack.id);
                    }
                    // "Packet identifier not found" answers a PUBREL that had already arrived.
                    Packet::PubComp(ack) if matches!(ack.code, 0 | 0x92) => drop(open.remove(&number_of(ack.id))),
                    Packet::Closed => break,
                    Packet::Disconnect(code, _) if brokers.may_disconnect_with(code) => break,
                    other => panic!("{}: the publisher got {other:?}", self.topic),
                }
            }
        }
    }

    pub fn subscribe(&self, brokers: &dyn Brokers) -> Client {
        let mut subscriber = self.reconnect(brokers, "sub");
        assert_eq!(subscriber.subscribe(&self.topic, self.qos), self.qos);
        subscriber
    }

    pub fn receive(&self, brokers: &dyn Brokers, mut client: Client) {
        let (mut next, mut unreleased) = (0, HashSet::new());
        loop {
            for _ in 0..self.packets_per_link {
                let message = match client.next() {
                    Packet::Publish(message) => message,
                    Packet::PubRel(ack) => {
                        unreleased.remove(&ack.id);
                        client.send_ack(0x70, ack.id);
                        continue;
                    }
                    Packet::Closed => break,
                    Packet::Disconnect(code, _) if brokers.may_disconnect_with(code) => break,
                    other => panic!("{}: the subscriber got {other:?}", self.topic),
                };
                client.send_ack(if self.qos == 1 { 0x40 } else { 0x50 }, message.id);
                let number = number_in(&message);
                assert!(number <= next, "{}: {next} is missing, and {number} came", self.topic);
                if self.qos == 2 {
                    let is_new = unreleased.insert(message.id);
                    assert_eq!(is_new, number == next, "{}: {number} came as {} before {next}", self.topic, message.id);
                    assert!(is_new || message.dup, "{}: {number} came again without DUP", self.topic);
                }
                if number == next {
                    next += 1;
                    self.progress.set(next);
                    if next % 256 == 0 && !brokers.is_winding_down() {
                        thread::sleep(self.stall);
                    }
                }
                if is_last(&message) {
                    return;
                }
            }
            drop(client);
            if !brokers.is_winding_down() {
                thread::sleep(self.absence);
            }
            client = self.reconnect(brokers, "sub");
            assert!(client.connack.session_present, "{}: the subscriber's session is gone", self.topic);
        }
    }
}
