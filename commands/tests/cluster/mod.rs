//! Several brokers as one, on real NATS servers. No test knows which node holds which session.

mod failover;
