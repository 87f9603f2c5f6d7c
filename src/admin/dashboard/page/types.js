// The replies that the page reads, as /api/openapi.json describes them. Only the type checker loads this file.

/** @typedef {{messages: number, bytes: number}} Amount */
/**
 * @typedef {{file_bytes: number, used_bytes: number, queued: Amount, commits: number, failures: number,
 *   full: boolean}} Store
 */
/**
 * @typedef {{bytes: number, messages: number, gaps: number, missed: number, failure: string | null}}
 *   HistoryFigures
 */
/**
 * @typedef {{name: string, url: string, addresses: string[] | null, policy: string | null,
 *   mount_point: string | null, connections: number, max_connections: number | null}} Listener
 */
/** @typedef {{connections: number, sessions: number, subscriptions: number, scheduling_delay_ms: number}} Shard */
/** @typedef {{connected: number, offline: number}} Sessions */
/**
 * @typedef {{version: string, pid: number, uptime_seconds: number, io: string, draining: boolean,
 *   clients: Sessions, subscriptions: number, received: Amount, sent: Amount, retained: Amount,
 *   queued_bytes: number, no_subscriber: number, dropped: Record<string, number>,
 *   rate_limited: Record<string, number>, refused_connections: Record<string, number>,
 *   refused_publishes: Record<string, number>, refused_subscriptions: Record<string, number>,
 *   disconnects: Record<string, number>, store: Store | null, history: HistoryFigures | null,
 *   warnings: string[] | null, listeners: Listener[], shards: Shard[], node?: string, counted_nodes?: string[],
 *   silent_nodes?: string[]}} Status
 */
/**
 * @typedef {{name: string, role: string, is_self: boolean, since: number | null, release: string | null,
 *   draining: boolean, connections: number | null, partitions: number[], standby_for: number[],
 *   silent_ms: number | null, differs_in: string[]}} ClusterNode
 */
/** @typedef {{node: string | null, nodes: ClusterNode[]}} Nodes */
/** @typedef {{at: number, address: string, listener: string | null, reason: string}} Disconnect */
/**
 * @typedef {{filter: string, qos: number, no_local: boolean, retain_as_published: boolean, id: number | null}}
 *   Subscription
 */
/**
 * @typedef {{client_id: string, realm: string | null, user: string | null, state: string,
 *   last_disconnect: Disconnect | null, address?: string | null, listener?: string | null, policy?: string | null,
 *   mount_point?: string | null, protocol?: string | null, transport?: string | null,
 *   connected_at?: number | null, keep_alive?: number | null, session_expiry?: number, expires_at?: number | null,
 *   durable?: boolean, will_topic?: string | null, shard?: number, subscription_count?: number,
 *   queued_messages?: number, queued_bytes?: number, in_flight?: number, dropped?: number,
 *   last_publish_at?: number | null, published?: number, unheard?: number, refused?: number,
 *   subscriptions?: Subscription[], last_refusal?: Disconnect | null, node?: string | null,
 *   session_node?: string | null}} Client
 */
/** @typedef {{clients: Client[], next: string | null}} Clients */
/**
 * @typedef {{realm: string, filter: string, members: number, connected: number, persistent: number,
 *   durable: boolean, queued_messages: number, queued_bytes: number, in_flight: number, dropped: number,
 *   node?: string}} Group
 */
/** @typedef {{groups: Group[], next: string | null}} Groups */
/** @typedef {{at: number, reason: string}} LastError */
/**
 * @typedef {{name: string, kind: string, url: string, client_id: string, realm: string, up: boolean,
 *   since: number, sent: number, received: number, refused: number, dropped: number, failures: number,
 *   queued_messages: number, queued_bytes: number, last_error: LastError | null, node?: string}} Bridge
 */
/** @typedef {{bridges: Bridge[]}} Bridges */
/** @typedef {{client_id: string, user: string | null, listener: string | null, time: number}} Publisher */
/**
 * @typedef {{bytes: number, qos: number, expires_at: number | null, withheld: boolean,
 *   publisher: Publisher | null, payload?: string, payload_base64?: string}} Retained
 */
/** @typedef {{topic: string, retained: Retained}} Topic */
/** @typedef {{topics: Topic[], next: string | null}} Topics */
/** @typedef {{topic: string, below: number, retained: Retained | null}} Branch */
/** @typedef {{branches: Branch[], next: string | null}} Level */
/**
 * @typedef {{topic: string, messages: number, time: number, from: string | null, qos: number, retain: boolean,
 *   bytes: number, payload?: string, payload_base64?: string}} LiveTopic
 */
/** @typedef {{time: number, seconds: number, share: number, topics: LiveTopic[]}} LiveLine */
/**
 * @typedef {{time: number, event: string, realm?: string, client_id?: string, message?: string, topic?: string,
 *   reason?: string, direction?: string, packet?: string, details?: string, qos?: number, retain?: boolean,
 *   bytes?: number, fate?: string, count?: number, user?: string, address?: string, listener?: string,
 *   filter?: string, resumed?: boolean, payload?: string, payload_base64?: string, node?: string}} TraceLine
 */
/**
 * @typedef {{client_id: string, user: string | null, listener: string | null, allowed: boolean | null,
 *   explanation: string}} WhyPublisher
 */
/**
 * @typedef {{outcome: string, client_id: string, realm: string, listener: string | null, filters: string[],
 *   qos: number, explanation: string}} Subscriber
 */
/** @typedef {{client_id: string, filter: string, differences: string[], explanation: string}} NearMiss */
/**
 * @typedef {{topic: string, realm: string, qos: number, summary: string, publisher: WhyPublisher | null,
 *   retained: Retained | null, subscribers: Subscriber[], subscriber_count: number, groups: Group[],
 *   near_misses: NearMiss[], near_miss_count: number, history: boolean}} Why
 */
/** @typedef {{client_id: string, outcome: string, time: number, reason: string | null, group: boolean}} Recipient */
/**
 * @typedef {{id: string, time: number, realm: string, topic: string, from: string | null, qos: number,
 *   retain: boolean, will: boolean, bytes: number, fate: string, reason: string | null, recipients?: Recipient[],
 *   more_recipients?: boolean}} PastMessage
 */
/**
 * @typedef {{time: number, event: string, realm?: string, client_id?: string, user?: string, address?: string,
 *   listener?: string, filter?: string, reason?: string, resumed?: boolean, until?: number, messages?: number}}
 *   PastEvent
 */
/** @typedef {{time?: number, client_id?: string, topic?: string}} Part */
/** @typedef {{time: number, parts: (string | Part)[]}} Sentence */
/**
 * @typedef {{summary: string, since: number, until: number, recorded_since: number | null,
 *   messages: PastMessage[], events: PastEvent[], more: boolean, gaps: PastEvent[], timeline: Sentence[],
 *   silent_nodes?: string[]}} Past
 */
/** @typedef {{topics: PastMessage[], more: boolean, gaps: PastEvent[]}} PastTopics */
/** @typedef {{time: number, bytes: number, payload?: string, payload_base64?: string}} PastValue */
/** @typedef {{values: PastValue[], more: boolean, silent_nodes?: string[]}} PastValues */
/**
 * @typedef {{topic: string, payload?: string, payload_base64?: string, qos?: number, retain?: boolean,
 *   realm?: string}} Publish
 */
/** @typedef {{topic: string, realm: string, matched: boolean}} Published */
/**
 * @typedef {{realm: string, managed: boolean, ephemeral: boolean, created_at: number | null,
 *   expires_at: number | null, registrations: number, subscriptions: number, queued: number}} Realm
 */
/** @typedef {{realms: Realm[], next: string | null}} Realms */
/** @typedef {{read_only: boolean}} Access */

/**
 * @typedef {{access: Access, status: Status, bridges: Bridges, clients: Clients, client: Client, groups: Groups,
 *   realms: Realms, topics: Topics, tree: Level, why: Why, history: Past, "history/topics": PastTopics,
 *   "history/values": PastValues, publish: Published, nodes: Nodes}} Replies
 */
/** @typedef {{live: LiveLine, trace: TraceLine}} Streams */
/** @typedef {{bytes: number, payload?: string, payload_base64?: string}} Payload */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */
