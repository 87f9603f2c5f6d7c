use std::sync::Arc;
use std::task::Waker;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::frame::{Header, Item};
use super::{End, Exchange, Pipe, Service};
use crate::cluster::records::{FormatError, Incarnation};

const NODES: [Incarnation; 2] = [Incarnation(1), Incarnation(2)];

/// Two nodes, and a network that loses, delays and repeats this share of the frames.
struct Pair {
    exchanges: [Arc<Exchange>; 2],
    frames: Vec<(Incarnation, Vec<u8>)>,
    faults: f64,
    random: SmallRng,
    now: u64,
}

impl Pair {
    fn new(seed: u64, faults: f64) -> Self {
        let exchanges = NODES.map(|me| {
            let exchange = Exchange::new();
            exchange.set_members(Some(me), &NODES);
            exchange
        });
        Self { exchanges, frames: Vec::new(), faults, random: SmallRng::seed_from_u64(seed), now: 0 }
    }

    fn step(&mut self) {
        self.now += 10;
        for exchange in &self.exchanges {
            exchange.poll_frames(self.now, Waker::noop(), &mut self.frames);
        }
        self.frames.retain(|(to, frame)| {
            let [is_delivered, stays] = [1.0 - self.faults, self.faults].map(|chance| self.random.random_bool(chance));
            if is_delivered {
                self.exchanges[to.0 as usize - 1].handle_frame(*to, frame, self.now).unwrap();
            }
            stays
        });
    }

    fn connect(&mut self, from: usize) -> [Pipe; 2] {
        let opened = Pipe::open(&self.exchanges[from], NODES[1 - from], Service::Mqtt, b"hello".into()).unwrap();
        loop {
            if let Some((pipe, node, greeting)) = Pipe::accept(&self.exchanges[1 - from], Service::Mqtt, Waker::noop())
            {
                assert_eq!((node, &greeting[..]), (NODES[from], &b"hello"[..]));
                return [opened, pipe];
            }
            self.step();
        }
    }
}

#[test]
fn bytes_arrive_once_and_in_order_whatever_the_network_does() {
    for seed in 0..12 {
        let mut pair = Pair::new(seed, [0.0, 0.1, 0.4][seed as usize % 3]);
        let text = Vec::from_iter((0..600_000_u32).map(|at| (at % 251) as u8));
        let mut flows = [0, 1, 0].map(|from| {
            let [writer, reader] = pair.connect(from);
            (Some(writer), &text[..], reader, Vec::new(), None)
        });
        while flows.iter().any(|flow| flow.4.is_none()) {
            for (writer, rest, reader, received, end) in &mut flows {
                if let Some(pipe) = writer.as_ref().filter(|it| it.read(0, &mut Vec::new(), Waker::noop()).has_room) {
                    pipe.write(rest.split_off(..pair.random.random_range(0..50_000).min(rest.len())).unwrap());
                }
                writer.take_if(|_| rest.is_empty());
                *end = reader.read(pair.random.random_range(0..60_000), received, Waker::noop()).end;
            }
            pair.step();
            assert!(pair.now < 600_000, "seed {seed} is stuck");
        }
        for (.., received, end) in flows {
            assert!(received == text && end == Some(End::Closed), "seed {seed}");
        }
        assert_eq!(pair.exchanges.each_ref().map(|it| it.pipe_count()), [0, 0]);
    }
}

#[test]
fn a_reader_that_stops_holds_back_its_own_writer_and_no_other() {
    let mut pair = Pair::new(0, 0.0);
    let ([stalled, unread], [writer, reader]) = (pair.connect(0), pair.connect(0));
    let mut written = 0;
    for _ in 0..100 {
        if stalled.read(0, &mut Vec::new(), Waker::noop()).has_room {
            stalled.write(&[0; 16 << 10]);
            written += 16 << 10;
        }
        writer.write(b"x");
        pair.step();
    }

    assert_eq!((written, unread.read(0, &mut Vec::new(), Waker::noop()).unread), (192 << 10, 128 << 10));
    assert_eq!(reader.read(0, &mut Vec::new(), Waker::noop()).unread, 100);
}

#[test]
fn the_pipes_to_an_evicted_node_are_lost_behind_what_had_come() {
    let mut pair = Pair::new(0, 0.0);
    let [writer, reader] = pair.connect(0);
    writer.write(b"last words");
    pair.step();

    pair.exchanges[1].set_members(Some(NODES[1]), &NODES[1..]);
    writer.write(b" and too late");
    pair.step();

    let mut received = Vec::new();
    assert_eq!(reader.read(100, &mut received, Waker::noop()).end, Some(End::Lost));
    assert_eq!(received, b"last words");
}

#[test]
fn a_frame_of_a_later_release_or_of_garbage_is_refused_without_a_panic() {
    let (pair, mut random) = (Pair::new(0, 0.0), SmallRng::seed_from_u64(1));
    assert!(matches!(pair.exchanges[0].handle_frame(NODES[0], &[200, 0], 0), Err(FormatError::Newer(200))));

    for number in 1..120 {
        let mut frame = vec![1, 2, 0, 0, 0, 0, 0, 0, 0, random.random(), 0, number];
        frame.extend((0..random.random_range(0..40)).map(|_| random.random_range(0..8_u8)));
        let _ = pair.exchanges[0].handle_frame(NODES[0], &frame, 0);
        pair.exchanges[0].poll_frames(0, Waker::noop(), &mut Vec::new());
    }
}

#[test]
fn a_pipe_that_is_opened_under_a_number_of_the_receivers_is_ignored() {
    let (pair, mut items) = (Pair::new(0, 0.0), Vec::new());
    Item::Open(Service::Mqtt, b"").encode(2, &mut items);
    let frame = Header { from: NODES[1], acknowledged: 0, has_gap: false, number: 1 }.encode(&items);

    pair.exchanges[0].handle_frame(NODES[0], &frame, 0).unwrap();

    assert_eq!(pair.exchanges[0].pipe_count(), 0);
}

/// These bytes are those of version 1, which running nodes speak. They never change.
#[test]
fn frames_keep_their_format() {
    let header = Header { from: Incarnation(0x0102), acknowledged: 300, has_gap: true, number: 5 };
    let bytes = [1, 2, 1, 0, 0, 0, 0, 0, 0, 0xAC, 2, 1, 5];
    assert_eq!((header.encode(&[]), Header::decode(&mut &bytes[..]).unwrap()), (bytes.to_vec(), header));

    for (item, bytes) in [
        (Item::Open(Service::Mqtt, &[7]), &[9, 0, 0, 1, 7][..]),
        (Item::Open(Service::Api, &[]), &[9, 0, 1, 0]),
        (Item::Open(Service::Gateway, &[]), &[9, 0, 2, 0]),
        (Item::Data(&[7, 8]), &[9, 1, 2, 7, 8]),
        (Item::Credit(7), &[9, 2, 7]),
        (Item::Finish(7), &[9, 3, 7]),
        (Item::Close, &[9, 4]),
        (Item::Ping, &[9, 5]),
        (Item::Pong, &[9, 6]),
    ] {
        let mut encoded = Vec::new();
        item.encode(9, &mut encoded);
        assert_eq!((&encoded[..], Item::decode(&mut { bytes })), (bytes, Some((9, item))));
    }
}
