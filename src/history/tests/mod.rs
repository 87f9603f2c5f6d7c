//! The files: their limits, damage, gaps, and the format.

mod cluster;
mod formats;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::block::{Header, Owner};
use super::files::{list, millis, path_of};
use super::{Question, Recorder, Replays, Scope};
use crate::config::Config;
use crate::fuzz::fuzz;
use crate::message::{ClientKey, Content, Message, Note};
use crate::observe::Lanes;
use crate::observe::{Arrival, Event, EventKind, Observer, Recall, Recalled, Section, Step, Who};
use crate::packet::{Properties, QoS, ReasonCode};
use crate::realm::{Authority, Realm, RealmRequest, Realms};
use crate::time::Time;

/// One peer, and the history that it feeds.
struct Rig {
    config: Config,
    realms: Arc<Realms>,
    recorder: Arc<Recorder>,
    observer: Observer,
    now: Time,
}

impl Rig {
    fn open(dir: &Path, change: impl FnOnce(&mut Config)) -> Self {
        Self::open_at(dir, Lanes::default(), change)
    }

    fn open_at(dir: &Path, lanes: Lanes, change: impl FnOnce(&mut Config)) -> Self {
        let (mut config, realms) = (Config::default(), Arc::new(Realms::new()));
        config.startup.history.dir = dir.into();
        change(&mut config);
        let now = Time { steady: 0, wall: millis(SystemTime::now()) - 500 };
        let recorder = Recorder::open(&config, realms.clone(), lanes, now).unwrap();
        let observer = Observer::new(0, Some(recorder.tap.clone()), &Default::default());
        Self { config, realms, recorder, observer, now }
    }

    /// From `plug`.
    fn receive(&mut self, realm: &Arc<Realm>, topic: &str, payload: &[u8]) -> Message {
        let plug = Who { realm, key: ClientKey(1), name: "plug" };
        self.observer.handle_time(self.now);
        let mark = self.observer.mark(&self.config.history, Duration::from_millis(self.now.steady), plug, topic);
        let mut buffer = Vec::new();
        let properties = Note { mark, ..Note::default() }.put_on(Properties::NONE, &mut buffer);
        let content = Content { properties, qos: QoS::AtLeastOnce, ..Content::plain(realm.id, topic, payload) };
        self.observer.received(&self.config.history, (plug, false), &content, Arrival::Routed);
        Message::new(&content)
    }

    /// The same, and acknowledged by `panel`.
    fn note(&mut self, realm: &Arc<Realm>, topic: &str, payload: &[u8]) {
        let (message, panel) = (self.receive(realm, topic, payload), Who { realm, key: ClientKey(2), name: "panel" });
        self.observer.delivery(panel, &message.content(), Step::Sent { packet_id: 1 });
        self.observer.acknowledged(panel, 1, ReasonCode::SUCCESS);
    }

    /// In a block of its own.
    fn record(&mut self, topic: &str, payload: &[u8]) {
        self.note(&self.realms.default_realm(), topic, payload);
        self.observer.flush();
        self.recorder.write(self.now.wall);
    }

    fn ask(&mut self, question: Question) -> Value {
        self.observer.flush();
        json!(self.recorder.answer(&Question { until: u64::MAX, limit: 1000, ..question }, self.now.wall))
    }

    /// The topics on record, and the reasons for the gaps.
    fn recorded(&mut self) -> (Vec<String>, Vec<String>) {
        let answer = self.ask(Question::default());
        let texts = |list: &str, key| {
            Vec::from_iter(answer[list].as_array().unwrap().iter().map(|it| it[key].as_str().unwrap().into()))
        };
        (texts("messages", "topic"), texts("gaps", "reason"))
    }

    /// The payloads, with `gap` for a notice.
    fn replay(&mut self) -> Vec<String> {
        let past = self.recorder.tap.begin_replay((self.realms.default_realm(), "#"), (0, None), 0).unwrap();
        let (mut recall, mut replays, mut texts) = (Recall::new(past, true), Replays::default(), Vec::new());
        while !recall.is_over() {
            match recall.next() {
                Some(Recalled::Message(_, message)) => texts.push(String::from_utf8_lossy(message.payload()).into()),
                Some(Recalled::Notice(_)) => texts.push("gap".into()),
                None => _ = self.recorder.serve(&mut replays, self.now.wall + 60_000),
            }
        }
        texts
    }

    fn close(self) {
        drop(self.observer);
        self.recorder.close(self.now.wall);
    }
}

fn noise(bytes: usize, seed: u64) -> Vec<u8> {
    use rand::{Rng, SeedableRng};
    let mut noise = vec![0; bytes];
    rand::rngs::SmallRng::seed_from_u64(seed).fill_bytes(&mut noise);
    noise
}

fn size_of_folder(dir: &TempDir) -> u64 {
    list(dir.path()).unwrap().iter().map(|file| file.bytes).sum()
}

#[test]
fn the_files_are_private_and_compressed_and_only_one_broker_has_them() {
    let parent = tempfile::tempdir().unwrap();
    let dir = parent.path().join("history");
    let mut rig = Rig::open(&dir, |_| {});

    rig.record("t", &[b'x'; 100_000]);

    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&dir), mode(&path_of(&dir, 1))), (0o700, 0o600));
    assert!(rig.recorder.stats().bytes < 2000);
    let second = Recorder::open(&rig.config, rig.realms.clone(), Lanes::default(), rig.now).err().unwrap();
    assert!(second.to_string().starts_with("another broker keeps its history in"));
}

#[test]
fn the_oldest_go_by_size_and_by_age() {
    let dir = tempfile::tempdir().unwrap();
    let mut rig = Rig::open(dir.path(), |config| config.history.max_size = Some(100_000));
    for number in 0..200 {
        rig.record(&number.to_string(), &noise(2000, number));
        assert!(size_of_folder(&dir) <= 100_000);
    }
    let (topics, gaps) = rig.recorded();
    assert!(topics.len() > 35 && gaps.is_empty(), "{topics:?}");
    assert_eq!(topics, Vec::from_iter((200 - topics.len()..200).map(|number| number.to_string())));

    rig.now.wall += 8 * 24 * 3_600_000;
    rig.record("today", b"x");

    assert_eq!((rig.recorded().0, list(dir.path()).unwrap().len()), (vec!["today".into()], 1));
}

#[test]
fn damage_anywhere_costs_one_block_at_most_and_is_mentioned() {
    let (dir, copy) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let mut rig = Rig::open(dir.path(), |_| {});
    for topic in ["a", "b", "c"] {
        rig.record(topic, topic.as_bytes());
    }
    rig.close();
    let whole = fs::read(path_of(dir.path(), 1)).unwrap();

    for at in (0..whole.len()).step_by(5) {
        let mut flipped = whole.clone();
        flipped[at] ^= 0x10;
        for (bytes, least) in [(&flipped[..], 2), (&whole[..at], 0)] {
            fs::write(path_of(copy.path(), 1), bytes).unwrap();
            let _ = fs::remove_file(path_of(copy.path(), 2));
            let mut rig = Rig::open(copy.path(), |_| {});

            let ((topics, gaps), replayed) = (rig.recorded(), rig.replay());

            assert!(topics.len() >= least && (topics.len() == 3 || !gaps.is_empty()), "{topics:?} at {at}");
            let payloads = Vec::from_iter(replayed.iter().filter(|it| *it != "gap"));
            assert!(payloads.len() >= least && (payloads.len() == 3 || replayed.len() > payloads.len()), "at {at}");
        }
    }
}

#[test]
fn only_a_run_that_did_not_stop_leaves_a_gap_and_marks_rise_even_if_the_clock_goes_back() {
    let dir = tempfile::tempdir().unwrap();
    let mut rig = Rig::open(dir.path(), |_| {});
    rig.now.steady = 3_600_000;
    rig.record("first", b"first");
    rig.close();
    Rig::open(dir.path(), |_| {}).close();

    let mut rig = Rig::open(dir.path(), |_| {});
    rig.record("second", b"second");
    assert_eq!((rig.recorded().1, rig.replay()), (vec![], vec!["first".to_owned(), "second".into()]));
    drop(rig);

    let (topics, gaps) = Rig::open(dir.path(), |_| {}).recorded();
    assert!(topics == ["first", "second"] && gaps.len() == 1 && gaps[0].contains("killed"), "{topics:?} {gaps:?}");
}

#[test]
fn a_file_that_is_deleted_or_emptied_leaves_a_gap_and_recording_goes_on() {
    let dir = tempfile::tempdir().unwrap();
    for topic in ["first", "second", "third"] {
        let mut rig = Rig::open(dir.path(), |_| {});
        rig.record(topic, b"x");
        rig.close();
    }
    for spoil in [|path| fs::write(path, ""), fs::remove_file] as [fn(_) -> _; 2] {
        spoil(path_of(dir.path(), 2)).unwrap();
        let mut rig = Rig::open(dir.path(), |_| {});
        let (topics, gaps) = rig.recorded();
        assert!(topics == ["first", "third"] && gaps.len() == 1, "{topics:?} {gaps:?}");
        rig.close();
    }

    let mut rig = Rig::open(dir.path(), |_| {});
    fs::remove_dir_all(dir.path()).unwrap();
    rig.record("later", b"x");

    let (topics, gaps) = rig.recorded();
    assert!(topics == ["later"] && !gaps.is_empty(), "{topics:?} {gaps:?}");
}

#[test]
fn what_the_writer_is_too_slow_for_is_a_counted_gap() {
    let dir = tempfile::tempdir().unwrap();
    let mut rig = Rig::open(dir.path(), |_| {});
    for _ in 0..60 {
        rig.note(&rig.realms.default_realm(), "t", &vec![0; 1 << 20]);
    }

    let (answer, stats) = (rig.ask(Question::default()), rig.recorder.stats());

    let (kept, missed) =
        (answer["messages"].as_array().unwrap().len() as u64, answer["gaps"][0]["messages"].as_u64().unwrap());
    assert!(missed > 0 && kept + missed == 60, "{kept} and {missed}");
    assert_eq!((stats.messages, stats.missed, stats.gaps), (kept, missed, 1));
    assert!(answer["summary"].as_str().unwrap().contains("1 gap") && rig.replay().contains(&"gap".into()));
}

#[test]
fn a_deleted_realms_past_is_hidden_at_once_and_then_erased() {
    let dir = tempfile::tempdir().unwrap();
    let mut rig = Rig::open(dir.path(), |_| {});
    let request = RealmRequest { realm: "demo".into(), ..RealmRequest::default() };
    let make = |rig: &Rig| rig.realms.post(&Authority::Admin, &request, false, 0, || Ok(())).unwrap().realm;
    let is_on_disk = |text: &[u8]| memchr::memmem::find(&fs::read(path_of(dir.path(), 1)).unwrap(), text).is_some();
    rig.note(&make(&rig), "theirs", b"a secret");
    rig.record("ours", b"no matter");
    assert!(rig.recorded().0 == ["theirs", "ours"] && is_on_disk(b"a secret"));

    rig.realms.delete(&Authority::Admin, "demo").unwrap();
    rig.note(&make(&rig), "new", b"the next tenant");
    assert_eq!(rig.recorded().0, ["ours", "new"]);
    rig.recorder.erase_deleted_realms();
    assert!(!is_on_disk(b"a secret") && is_on_disk(b"the next tenant"));
    rig.close();

    // Without a store, a realm ends with the broker.
    let mut rig = Rig::open(dir.path(), |_| {});
    rig.recorder.erase_deleted_realms();
    assert_eq!((rig.recorded(), is_on_disk(b"the next tenant")), ((vec!["ours".into()], vec![]), false));
}

#[test]
fn the_sample_of_format_1_is_read() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(path_of(dir.path(), 1), include_bytes!("../../../testdata/history-format-1.history")).unwrap();
    let mut rig = Rig::open(dir.path(), |config| config.history.max_age = None);

    let answer = rig.ask(Question { from: Some("plug".into()), ..Question::default() });

    let facts = |it: &Value| json!([it["topic"], it["qos"], it["bytes"], it["fate"], it["recipients"][0]["outcome"]]);
    let expected = [
        json!(["home/door", 1, 4, "routed", "acknowledged"]),
        json!(["garden/tap", 0, 2, "no_subscriber", null]),
        json!(["$SYS/x", 1, 1, "refused", null]),
    ];
    assert_eq!(Vec::from_iter(answer["messages"].as_array().unwrap().iter().map(facts)), expected);
    assert_eq!((&answer["events"][0]["event"], &answer["gaps"]), (&json!("connected"), &json!([])));
    assert_eq!(rig.replay(), ["open", "on"]);
}

/// The checksums are made right, so that the damage reaches the readers behind them.
#[test]
fn fuzz_blocks() {
    let dir = tempfile::tempdir().unwrap();
    let mut rig = Rig::open(dir.path(), |_| {});
    let (realm, client_id, filter) = (rig.realms.default_realm(), Some("panel".into()), Some("#".into()));
    rig.observer.event(&realm, &Event { client_id, filter, ..Event::new(rig.now.wall, EventKind::Unsubscribed) });
    rig.note(&realm, "a/b", b"one");
    rig.record("c", b"two");
    let file = fs::read(path_of(dir.path(), 1)).unwrap();
    let block = &file[Header::read(&file).unwrap().size() as usize..];
    let header = Header::read(block).unwrap();
    let sections =
        [Section::Names, Section::Topics, Section::Records, Section::Events, Section::Bodies].map(|section| {
            let (at, length) = header.place_of(section);
            header.unpack(section, &block[at as usize..][..length]).unwrap()
        });
    rig.close();

    let samples = (0..).zip(&sections).map(|(index, section)| [&[index][..], section].concat());
    fuzz(samples, &["\"time\":0", "\"until\":18446744073709551615", "\n"], |input| {
        let (mut sections, mut file) = (sections.each_ref().map(Vec::as_slice), Vec::new());
        if let Some((&index, damaged)) = input.split_first() {
            sections[usize::from(index) % Section::COUNT] = damaged;
        }
        Header::write(
            Owner::named("default"),
            [header.times, header.marks, header.delivered],
            sections,
            &mut Vec::new(),
            &mut file,
        );
        fs::write(path_of(dir.path(), 1), file).unwrap();
        let _ = fs::remove_file(path_of(dir.path(), 2));
        let mut rig = Rig::open(dir.path(), |_| {});
        let to =
            rig.ask(Question { to: Some("panel".into()), ..Question::default() })["timeline"].as_array().unwrap().len();
        let question = Question { until: u64::MAX, limit: 10, ..Question::default() };
        let topics = rig.recorder.topics(&question, &Scope::of(&question, &rig.realms), rig.now.wall);
        (to, rig.recorded().0.len(), rig.replay().len(), topics.topics.len())
    });
}
