//! A shared group whose members, clean and durable, come and go with jobs in their hands.

use std::collections::HashSet;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::persistence::traffic::{Brokers, is_last, number_in};
use crate::support::mqtt::{Client, Connect, Packet};

pub const TOPIC: &str = "stream/jobs";
pub const GROUP: &str = "$share/workers/stream/jobs";
/// How long the jobs may take to be done, once no more are published.
const LAST_CALL: Duration = Duration::from_secs(60);

pub fn members() -> [Connect; 4] {
    [
        Connect::new("durable-5").persistent(),
        Connect::new("durable-4").persistent().level(4),
        Connect::new("clean-5"),
        Connect::new("clean-4").level(4),
    ]
}

/// The jobs that some member has done.
#[derive(Default)]
pub struct Jobs(Mutex<Done>);

#[derive(Default)]
struct Done {
    numbers: HashSet<usize>,
    last: Option<usize>,
}

impl Jobs {
    pub fn count(&self) -> usize {
        self.0.lock().unwrap().numbers.len()
    }

    fn are_all_done(&self) -> bool {
        let done = self.0.lock().unwrap();
        done.last.is_some_and(|last| done.numbers.len() == last + 1)
    }

    /// Is one member, until every job is done.
    pub fn work(&self, brokers: &dyn Brokers, member: &Connect, seed: u64) {
        let (mut random, mut winding_down_since) = (StdRng::seed_from_u64(seed), None);
        while !self.are_all_done() {
            if brokers.is_winding_down() {
                let is_late = winding_down_since.get_or_insert_with(Instant::now).elapsed() > LAST_CALL;
                assert!(!is_late, "the group has lost jobs, and done {}", self.count());
            }
            let Some(mut client) = brokers.connect("mqtt", member) else { continue };
            client.send_subscribe(&[(GROUP, 1)], Vec::new());
            for _ in 0..random.random_range(1..50) {
                if !self.do_what_has_come(brokers, &mut client) {
                    break;
                }
                thread::sleep(Duration::from_millis(200));
            }
            // What came during the last rest is neither done nor acknowledged. The absence can outlast `reassign_after`.
            drop(client);
            thread::sleep(Duration::from_millis(random.random_range(0..4000)));
        }
    }

    /// Says whether the connection still stands.
    fn do_what_has_come(&self, brokers: &dyn Brokers, client: &mut Client) -> bool {
        client.send([0xC0, 0]);
        loop {
            match client.next() {
                Packet::Publish(job) => {
                    let (mut done, number) = (self.0.lock().unwrap(), number_in(&job));
                    done.numbers.insert(number);
                    done.last = done.last.or(is_last(&job).then_some(number));
                    client.acknowledge(&job);
                }
                Packet::SubAck(_, codes) if codes == [1] => {}
                Packet::PingResp => return true,
                Packet::Closed => return false,
                Packet::Disconnect(code, _) if brokers.may_disconnect_with(code) => return false,
                other => panic!("a member of the group got {other:?}"),
            }
        }
    }
}
