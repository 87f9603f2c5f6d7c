//! Numbered streams between clients that try the next node whenever theirs is gone or silent.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use super::*;
use crate::persistence::traffic::{Brokers, Stream, is_last, number_in};

/// Stands for a short keep-alive: a connection that brings nothing for this long is given up.
pub const SILENCE: Duration = Duration::from_secs(2);
const RECONNECT_PAUSE: Duration = Duration::from_millis(50);
/// Only a failing test takes this long to deliver what is left.
const WIND_DOWN: Duration = Duration::from_secs(60);
const GROUP_MEMBERS: usize = 3;

pub struct Traffic {
    nodes: Vec<SocketAddr>,
    /// The node that each client id has tried last.
    seats: Mutex<HashMap<String, usize>>,
    pairs: Vec<Stream>,
    /// Its subscribers are a shared group.
    jobs: Stream,
    done_jobs: Mutex<Jobs>,
    winding_down_since: OnceLock<Instant>,
    has_failed: AtomicBool,
    pub connections: AtomicUsize,
    pub retained_reads: AtomicUsize,
}

#[derive(Default)]
struct Jobs {
    /// All below this have arrived, and of the others `ahead`.
    complete: usize,
    ahead: BTreeSet<usize>,
    total: Option<usize>,
}

impl Traffic {
    /// Seven streams, each of under 100 messages a second.
    pub fn new(cluster: &Cluster) -> Self {
        let stream =
            |topic, level, qos| Stream { burst: 5, rest: Duration::from_millis(50), ..Stream::new(topic, level, qos) };
        let pairs = vec![
            stream("a", 5, 1),
            stream("b", 5, 2),
            stream("c", 4, 1),
            Stream { size: 2000, ..stream("d", 4, 2) },
            Stream { retain: true, ..stream("e", 5, 1) },
            Stream { retain: true, packets_per_link: 397, ..stream("f", 5, 2) },
        ];
        let (seats, done_jobs, winding_down_since, has_failed, connections, retained_reads) = Default::default();
        let (nodes, jobs) = (cluster.addresses(), stream("jobs", 5, 2));
        Self { nodes, seats, pairs, jobs, done_jobs, winding_down_since, has_failed, connections, retained_reads }
    }

    /// Runs the streams for as long as `meanwhile` takes, and then until each has delivered all that it published.
    pub fn run(&self, meanwhile: impl FnOnce()) {
        thread::scope(|scope| {
            let _guard = FailOnPanic(self);
            for stream in &self.pairs {
                let subscriber = stream.subscribe(self);
                scope.spawn(move || self.guarded(|| stream.receive(self, subscriber)));
                scope.spawn(move || self.guarded(|| stream.publish(self)));
            }
            for number in 0..GROUP_MEMBERS {
                let connect = Connect::new(&format!("worker-{number}")).persistent();
                let member = self.reconnect(&connect).subscribed("$share/workers/jobs", 2);
                scope.spawn(move || self.guarded(|| self.work(&connect, member)));
            }
            scope.spawn(|| self.guarded(|| self.jobs.publish(self)));
            scope.spawn(|| self.guarded(|| self.read_retained()));
            self.wait_until_served();
            meanwhile();
            self.winding_down_since.get_or_init(Instant::now);
        });
        for stream in self.pairs.iter().filter(|stream| stream.retain) {
            for _ in &self.nodes {
                let value = self.reconnect(&Connect::new("reader")).subscribed(&stream.topic, 0).receive();
                assert!(value.retain && is_last(&value), "{value:?}");
            }
        }
    }

    pub fn streams(&self) -> impl Iterator<Item = &Stream> {
        self.pairs.iter().chain([&self.jobs])
    }

    /// Until every stream has delivered a message that has not been sent yet, and all before it.
    #[track_caller]
    pub fn wait_until_served(&self) {
        let marks = Vec::from_iter(self.streams().map(|stream| stream.sent.get() + stream.burst));
        for (stream, mark) in self.streams().zip(marks) {
            eventually(&format!("the stream {} goes on", stream.topic), || {
                assert!(!self.has_failed.load(Relaxed), "a client has failed");
                stream.progress.get() > mark
            });
        }
    }

    fn guarded(&self, work: impl FnOnce()) {
        let _guard = FailOnPanic(self);
        work();
    }

    fn reconnect(&self, connect: &Connect) -> Client {
        std::iter::repeat_with(|| self.connect("mqtt", connect)).flatten().next().unwrap()
    }

    /// One member of the group. Each job has to reach exactly one of them.
    fn work(&self, connect: &Connect, mut client: Client) {
        let mut unreleased = HashMap::new();
        while Some(self.jobs.progress.get()) != self.done_jobs.lock().unwrap().total {
            match client.next() {
                Packet::Publish(job) => {
                    client.send_ack(0x50, job.id);
                    match unreleased.insert(job.id, number_in(&job)) {
                        Some(earlier) => assert_eq!(earlier, number_in(&job), "an identifier in use has another job"),
                        None => self.note_job(&job),
                    }
                }
                Packet::PubRel(ack) => {
                    unreleased.remove(&ack.id);
                    client.send_ack(0x70, ack.id);
                }
                Packet::Disconnect(code, _) if self.may_disconnect_with(code) => {}
                Packet::Closed => {
                    client = self.reconnect(connect);
                    assert!(client.connack.session_present, "the session of {} is gone", connect.client_id);
                }
                other => panic!("{} got {other:?}", connect.client_id),
            }
        }
    }

    fn note_job(&self, job: &Message) {
        let (number, jobs) = (number_in(job), &mut *self.done_jobs.lock().unwrap());
        assert!(number >= jobs.complete && jobs.ahead.insert(number), "job {number} came twice");
        while jobs.ahead.remove(&jobs.complete) {
            jobs.complete += 1;
        }
        jobs.total = jobs.total.or(is_last(job).then_some(number + 1));
        self.jobs.progress.set(jobs.complete);
    }

    /// No node may show a newcomer a value older than one that has been acknowledged.
    fn read_retained(&self) {
        let retaining = self.pairs.iter().filter(|stream| stream.retain).cycle();
        for stream in retaining.take_while(|_| !self.is_winding_down()) {
            thread::sleep(Duration::from_millis(250));
            let acknowledged @ 1.. = stream.acknowledged.get() else { continue };
            let mut reader = self.reconnect(&Connect::new("reader"));
            reader.send_subscribe(&[(&stream.topic, 0)], Vec::new());
            let mut packets = std::iter::repeat_with(|| reader.next());
            if let Some(Packet::Publish(value)) = packets.find(|it| !matches!(it, Packet::SubAck(..))) {
                let number = number_in(&value);
                assert!(number + 1 >= acknowledged, "{}: {number} is retained after {acknowledged}", stream.topic);
                // A live message may overtake the retained one.
                self.retained_reads.fetch_add(value.retain.into(), Relaxed);
            }
        }
    }
}

impl Brokers for Traffic {
    fn connect(&self, _: &str, connect: &Connect) -> Option<Client> {
        assert!(!self.has_failed.load(Relaxed), "another thread has failed");
        if self.winding_down_since.get().is_some_and(|since| since.elapsed() > WIND_DOWN) {
            let counts = Vec::from_iter(self.streams().map(|it| (&it.topic, it.sent.get(), it.progress.get())));
            panic!("{} still waits; each stream has sent and delivered {counts:?}", connect.client_id);
        }
        let seat = {
            let mut seats = self.seats.lock().unwrap();
            let first = seats.len();
            *seats.entry(connect.client_id.clone()).and_modify(|seat| *seat += 1).or_insert(first)
        };
        let socket = TcpStream::connect_timeout(&self.nodes[seat % self.nodes.len()], SILENCE);
        let Some(client) = socket.ok().and_then(|socket| connect.try_over(Impatient::new(socket))) else {
            thread::sleep(RECONNECT_PAUSE);
            return None;
        };
        assert_eq!(client.connack.code, 0, "{} was refused", connect.client_id);
        self.connections.fetch_add(1, Relaxed);
        Some(client)
    }

    fn is_winding_down(&self) -> bool {
        self.winding_down_since.get().is_some() || self.has_failed.load(Relaxed)
    }

    /// The server is unavailable, is stopping or has moved; or a CONNECT that the client had given up took the session.
    fn may_disconnect_with(&self, code: u8) -> bool {
        matches!(code, 0x88 | 0x8B | 0x8E | 0x9C | 0x9D)
    }
}

struct FailOnPanic<'a>(&'a Traffic);

impl Drop for FailOnPanic<'_> {
    fn drop(&mut self) {
        self.0.has_failed.fetch_or(thread::panicking(), Relaxed);
    }
}

/// A socket on which silence ends the connection.
struct Impatient(TcpStream);

impl Impatient {
    fn new(socket: TcpStream) -> Self {
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(SILENCE)).unwrap();
        socket.set_write_timeout(Some(SILENCE)).unwrap();
        Self(socket)
    }

    /// It stays ended, since a packet may have been read or written in part.
    fn give_up(&self, _: io::Error) -> io::Error {
        let _ = self.0.shutdown(std::net::Shutdown::Both);
        ErrorKind::ConnectionAborted.into()
    }
}

impl Read for Impatient {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| self.give_up(error))
    }
}

impl Write for Impatient {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).map_err(|error| self.give_up(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
