//! Several nodes' histories as one, while all of them record.

use super::*;
use crate::history::{Investigation, ReplayMerger, encode_item};
use crate::message::Mark;
use crate::observe::Cuts;
use crate::packet::Property;

/// With the same time on their clocks.
fn nodes<const N: usize>(dir: &TempDir) -> [Rig; N] {
    let mut nodes = std::array::from_fn(|number| {
        let lanes = Lanes::of_node(Arc::new((number as u8).into()), 1);
        Rig::open_at(&dir.path().join(number.to_string()), lanes, |_| {})
    });
    let now = nodes[N - 1].now;
    for node in &mut nodes {
        node.now = now;
    }
    nodes
}

impl Rig {
    fn publish(&mut self, after: u64, payload: &str) -> Message {
        (self.now.wall, self.now.steady) = (self.now.wall + after, self.now.steady + after);
        self.receive(&self.realms.default_realm(), "t", payload.as_bytes())
    }

    fn step(&mut self, after: u64, message: &Message, name: &str, step: Step<&str>) {
        self.now.wall += after;
        self.observer.handle_time(self.now);
        let realm = self.realms.default_realm();
        let key = if name.starts_with("$share/") { ClientKey::NOBODY } else { ClientKey(name.len() as u64 + 1) };
        self.observer.delivery(Who { realm: &realm, key, name }, &message.content(), step);
    }
}

fn ask(nodes: &mut [Rig], question: Question) -> Value {
    let question = Question { until: u64::MAX, ..question };
    let (mut investigation, first) = Investigation::begin(question.clone(), true);
    let mut next = Some(first);
    while let Some(lookup) = next {
        let reports = nodes.iter_mut().enumerate().map(|(number, node)| {
            node.observer.flush();
            let found = node.recorder.look_up(&lookup, &question, &Scope::of(&question, &node.realms), node.now.wall);
            (Some(number.to_string().into()), serde_json::from_value(json!(found)).unwrap())
        });
        next = investigation.advance(&lookup, reports.collect());
    }
    json!(investigation.answer())
}

#[test]
fn a_message_has_the_steps_that_any_node_recorded_however_late() {
    let dir = tempfile::tempdir().unwrap();
    let mut nodes = nodes::<3>(&dir);
    let (first, second) = (nodes[0].publish(0, "first"), nodes[1].publish(5, "second"));
    for name in ["panel", "absent", "$share/g/t"] {
        nodes[1].step(0, &first, name, Step::Queued { on_disk: true });
    }
    nodes[0].step(6, &second, "panel", Step::Denied);
    nodes[2].step(3_600_000, &first, "panel", Step::Sent { packet_id: 0 });
    nodes[2].step(0, &first, "$share/g/t", Step::Dealt);

    let answer = ask(&mut nodes, Question { limit: 10, ..Question::default() });

    let outcomes = |message: &Value| {
        let each = message["recipients"].as_array().unwrap().iter();
        json!([message["node"], Vec::from_iter(each.map(|it| json!([it["client_id"], it["outcome"], it["node"]])))])
    };
    assert_eq!(outcomes(&answer["messages"][0]), json!(["0", [["panel", "sent", "2"], ["absent", "queued", "1"]]]));
    assert_eq!(outcomes(&answer["messages"][1]), json!(["1", [["panel", "denied", "0"]]]));

    let newest = ask(&mut nodes, Question { limit: 1, to: Some("panel".into()), ..Question::default() });
    assert_eq!((&newest["messages"], &newest["more"]), (&json!([answer["messages"][1]]), &json!(true)));
}

#[test]
fn what_another_node_takes_while_a_replay_begins_is_either_past_or_live() {
    let dir = tempfile::tempdir().unwrap();
    let [mut here, mut there] = nodes(&dir);
    let realm = here.realms.default_realm();
    there.publish(1, "1");
    here.publish(2, "2");
    let past = here.recorder.tap.begin_replay((realm.clone(), "t"), (0, None), 1).unwrap();
    let (mut recall, mut live) = (Recall::new(past.clone(), true), Vec::new());
    let mut arrive = |message: &Message| {
        if !recall.takes_over(&message.content(), || true) {
            live.push(String::from_utf8_lossy(message.payload()).into_owned());
        }
    };
    here.observer.cut(&past);
    past.note_cut();

    arrive(&there.publish(2, "3"));
    let last_tick = there.observer.pass_tick(0);
    let (overtaking, late) = (there.publish(1, "4"), there.publish(1, "5"));
    arrive(&overtaking);
    let (line, lacks_node) = past.draw_line([(1, last_tick), (2, 0)].into_iter());
    arrive(&late);
    there.observer.pass_tick(line);
    arrive(&there.publish(0, "6"));
    arrive(&here.publish(9, "7"));

    let mut merger = ReplayMerger::new(realm.id, 0, 3);
    merger.break_off(2, here.now.wall, "silence".into());
    for (part, node, cuts) in [(0, &mut here, past.cuts.copy()), (1, &mut there, Cuts::at(line))] {
        node.observer.flush();
        let own = node.recorder.tap.begin_part(node.realms.default_realm(), past.wanted.clone(), cuts).unwrap();
        let (mut own, mut replays, mut bytes) = (Recall::new(own, true), Replays::default(), Vec::new());
        while !own.is_over() {
            match own.next() {
                Some(item) => encode_item(Some(&item), &mut bytes),
                None => _ = node.recorder.serve(&mut replays, node.now.wall),
            }
        }
        encode_item(None, &mut bytes);
        assert_eq!(merger.poll().err(), Some(part));
        for piece in bytes.chunks(7) {
            merger.add_bytes(part, piece);
        }
    }
    let chunk = merger.poll().ok().unwrap();

    let text = |item: &Recalled| match item {
        Recalled::Notice(_) => "notice".to_owned(),
        Recalled::Message(_, it) => {
            let follows_gap = it.content().properties.iter().any(|it| matches!(it, Property::User("gap", _)));
            String::from_utf8_lossy(it.payload()).into_owned() + if follows_gap { " after a gap" } else { "" }
        }
    };
    assert_eq!(Vec::from_iter(chunk.items.iter().map(text)), ["notice", "1 after a gap", "2", "3", "4"]);
    assert_eq!((live, chunk.is_last, lacks_node), (["5", "6", "7"].map(String::from).to_vec(), true, false));
}

#[test]
fn a_node_that_changes_its_role_goes_on_with_its_folder_its_marks_and_the_realms_that_it_cannot_know() {
    let dir = tempfile::tempdir().unwrap();
    let mut owner = Rig::open(dir.path(), |_| {});
    let request = RealmRequest { realm: "demo".into(), ..RealmRequest::default() };
    let realm = owner.realms.post(&Authority::Admin, &request, false, 0, || Ok(())).unwrap().realm;
    (owner.now.steady, owner.now.wall) = (3_600_000, owner.now.wall + 3_600_000);
    let before = Mark::of(owner.receive(&realm, "t", b"a secret").content().properties).unwrap();
    owner.observer.flush();
    owner.recorder.close(owner.now.wall);

    let realms = Arc::new(Realms::incomplete());
    let recorder = Recorder::open(&owner.config, realms.clone(), Lanes::default(), owner.now).unwrap();
    recorder.erase_deleted_realms();
    owner.observer = Observer::new(0, Some(recorder.tap.clone()), &Default::default());
    let after = Mark::of(owner.publish(1, "next").content().properties).unwrap();

    assert_eq!(after.tick() - before.tick(), 1000 * Mark::TICKS_PER_MICROSECOND);
    let has_secret = || memchr::memmem::find(&fs::read(path_of(dir.path(), 2)).unwrap(), b"a secret").is_some();
    assert!(has_secret());

    realms.adopt(realm.id, "demo", owner.realms.managed("demo").unwrap().1);
    realms.mark_complete();
    recorder.erase_deleted_realms();
    assert!(has_secret(), "the node has learned that the realm still exists");

    realms.retain_managed(|_| false);
    recorder.erase_deleted_realms();
    assert!(!has_secret());
}
