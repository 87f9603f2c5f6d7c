//! All that another thread may ask of a shard or of the store. Each command has one arm in its driver's `run`.

use std::collections::BTreeSet;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use super::relays::Arrival;
use super::reply::Reply;
use crate::auth::Answer;
use crate::bridge::{BridgeFacts, LinkEvent, LinkId, Plan};
use crate::delivery::{GroupFacts, GroupSelection, QueueSize};
use crate::mesh::store::StoredId;
use crate::message::Message;
use crate::observe::{LiveInterest, LiveSample, Watcher};
use crate::realm::{Realm, RealmId, RealmRecord};
use crate::shard::{
    ClientFacts, ConnectionId, DisconnectRecord, DryRun, Figures, Gate, Handoff, LevelPage, LevelSelection, ListenerId,
    Rehearsal, Routing, Selection, Settings, SubscriptionFacts, Survey, TopicPage, TopicSelection,
};
use crate::store::{Backup, EndError, StoreError};
use crate::time::Millis;

/// It runs within a pass, so its work has to be bounded. What looks at many sessions takes a place to start `from`,
/// and answers with the place to go on.
pub(crate) enum ShardCommand<Socket = OwnedFd> {
    /// A connection that moves here from another shard.
    Handoff(Socket, Handoff),
    /// The same for one whose socket another node has, or such a one that is new.
    Relayed(Box<Arrival>),
    /// The outcome of [`super::Logins::verify`].
    Verdict(ConnectionId, Answer),
    /// The outcome of [`super::Sockets::call_out`].
    Link(LinkId, LinkEvent),

    /// Answered by any shard that still runs its passes.
    Ping(Reply<()>),
    Figures(Reply<Figures>),
    BridgeFacts(Reply<Vec<BridgeFacts>>),
    ListClients {
        wanted: Arc<Selection>,
        from: usize,
        limit: usize,
        reply: Reply<(Vec<ClientFacts>, Option<usize>)>,
    },
    Client {
        realm: RealmId,
        client_id: String,
        reply: Reply<Option<(ClientFacts, Vec<SubscriptionFacts>)>>,
    },
    /// The last connections with this client id that left no session.
    Disconnects {
        client_id: String,
        reply: Reply<Vec<DisconnectRecord>>,
    },
    Groups(GroupSelection, Reply<Vec<GroupFacts>>),
    DryRun(Arc<DryRun>, Reply<Routing>),
    /// The sessions that a dry run would reach by the `routed` filters.
    Survey {
        run: Arc<DryRun>,
        routed: Arc<BTreeSet<String>>,
        from: usize,
        reply: Reply<Survey>,
    },
    /// Lists or clears retained messages. Every shard has them all.
    Topics {
        wanted: Arc<TopicSelection>,
        from: Vec<u8>,
        limit: usize,
        clear: bool,
        /// The gate opens once what was cleared is so on disk.
        reply: Reply<(TopicPage, Gate)>,
    },
    /// One level of the tree of retained topics.
    Level {
        wanted: Arc<LevelSelection>,
        from: String,
        limit: usize,
        reply: Reply<LevelPage>,
    },
    /// Answers whether anything takes it and what its commit waits for, or why it is refused.
    Publish(Arc<Realm>, Message, Reply<Result<(bool, Gate), String>>),
    IsOpen(Gate, Reply<bool>),
    /// What these settings would do to the sessions, if they were put in force.
    Rehearse {
        settings: Arc<Settings>,
        from: usize,
        reply: Reply<Rehearsal>,
    },

    /// Answers whether the client was connected, or `None` if its session is not here.
    Kick {
        realm: RealmId,
        client_id: String,
        forget: bool,
        reply: Reply<Option<bool>>,
    },
    /// Answered once they are in force.
    Settings(Arc<Settings>, Reply<()>),
    /// A listening socket, for a listener in the settings that came before it.
    Listen(ListenerId, Socket),
    CloseListener(ListenerId),
    /// All bridges and webhooks. Answered once no message can miss the sessions of those that live here.
    Bridges(Arc<[Plan]>, Reply<()>),
    EndRealm(RealmId),
    /// Check each session's realm, login and permissions again.
    ReviewSessions,

    /// Begins a trace, or with `false` ends it.
    Watch(Arc<Watcher>, bool),
    /// Begins a live view, or answers with what it has seen since the last turn.
    TurnLiveView(Arc<LiveInterest>, Reply<LiveSample>),
    EndLiveView(Arc<LiveInterest>),
    /// Answered once the history has been handed all that was noted.
    FlushHistory(Reply<()>),
    /// The same, and all later marks have a higher tick than this. Answers with the last tick.
    PassTick(u64, Reply<u64>),
    /// Answers with a gate that opens once no publish can miss the subscriptions that have been made here.
    Subscribed(Reply<Gate>),

    /// Refuse new clients, and disconnect the others over so long. `None` ends that.
    SetDrain(Option<Millis>, Reply<()>),
    /// How many clients are still to go, or `None` unless it is draining.
    LeftToDrain(Reply<Option<u64>>),

    /// Stop accepting, and publish the wills.
    Drain,
    /// Whether nothing is left to pass on, to commit or to write.
    IsQuiet(Reply<bool>),
    /// Disconnect everyone, and end.
    Stop,
}

/// It runs between two steps of the store.
pub(crate) enum StoreCommand {
    /// Answered unless it is stuck, as on a disk that hangs.
    Ping(Reply<()>),
    Settings(Arc<Settings>),
    /// Answered once the realm is on disk.
    SaveRealm(Arc<Realm>, RealmRecord, Reply<Result<(), StoreError>>),
    EndRealm(RealmId),
    /// Answered once what the earlier commands changed is on disk.
    Commit(Reply<Result<(), StoreError>>),
    /// Answered once the session has ended and that is on disk, or cannot be.
    ConfirmEnd(StoredId, Reply<Result<(), EndError>>),
    Backup(Reply<Result<Backup, StoreError>>),
    /// In the order asked, with `None` for a session that has ended.
    QueueSizes(Vec<StoredId>, Reply<Vec<Option<QueueSize>>>),
    Groups(GroupSelection, Reply<Vec<GroupFacts>>),
    /// As for a shard.
    Watch(Arc<Watcher>, bool),
    FlushHistory(Reply<()>),
    /// Read what the shards have sent, sync and end. Post it after they have stopped.
    Stop,
}
