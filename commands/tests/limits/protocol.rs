//! The limits that CONNACK announces, and the sizes of packets.

use super::*;
use crate::support::eventually;
use crate::support::mqtt::{ConnAck, Packet, Property, tcp};

#[track_caller]
fn told(broker: &Broker, property: Property) -> Client {
    let client = Connect::new("client").keep_alive(600).to(broker);
    assert!(client.connack.properties.contains(&property), "{:?}", client.connack);
    client
}

#[test]
fn a_packet_may_be_exactly_max_packet_size() {
    with_limits("max_packet_size = 1000", |broker| {
        let mut client = told(broker, Property::MaximumPacketSize(1000));
        let fitting = Message::new("t", vec![0; 991]).qos(1);
        assert_eq!(fitting.encode(true).len(), 1000);

        client.publish(fitting);
        client.send_publish(Message::new("t", vec![0; 992]).qos(1));

        client.expect_disconnect(0x95);
        broker.wait_for_log("max_packet_size");
    });
}

#[test]
fn incomplete_packets_together_stay_within_max_incoming_bytes() {
    with_limits("max_incoming_bytes = 300000", |broker| {
        let packet = Message { id: 1, ..Message::new("t", vec![0; 500_000]).qos(1) }.encode(true);
        let (most, rest) = packet.split_at(200_000);
        let [mut spared, mut refused] = ["spared", "refused"].map(|id| broker.client(id).expecting_cuts());
        spared.send(most);
        let received = || broker.ctl_json(&["status"])["received"]["bytes"].as_u64().unwrap();
        eventually("the first has been read", || received() >= 200_000);

        refused.send(most);

        refused.expect_disconnect(QUOTA_EXCEEDED);
        broker.wait_for_log_with(&["refused", "max_incoming_bytes"]);
        broker.client("small").publish(Message::new("t", vec![0; 16_000]).qos(1));

        spared.send(rest);
        assert!(matches!(spared.next(), Packet::PubAck(_)), "one alone always fits");
        broker.client("next").publish(Message::new("t", vec![0; 500_000]).qos(1));
        assert_eq!(breaches(broker, "max_incoming_bytes"), 1);
    });
}

#[test]
fn max_connect_size_binds_the_connect_alone() {
    with_limits("max_connect_size = 1000", |broker| {
        let with_will = |bytes| Connect::new("client").will(Message::new("gone", vec![0; bytes]));
        let mut client = Client::new(tcp(broker.address("mqtt")), 5);
        client.send([with_will(900).encode(), Message::new("t", vec![0; 50_000]).encode(true)].concat());
        assert_eq!(client.read_connack().code, 0);
        client.ping();

        let mut client = Client::new(tcp(broker.address("mqtt")), 5);
        client.send(with_will(1000).encode());

        assert!(matches!(client.next(), Packet::Closed | Packet::ConnAck(ConnAck { code: 0x95, .. })));
        broker.wait_for_log("max_connect_size");
    });
}

#[test]
fn max_qos_caps_subscriptions_and_refuses_publishes() {
    with_limits("max_qos = 1", |broker| {
        let mut client = told(broker, Property::MaximumQoS(1));
        assert_eq!(client.subscribe("t", 2), 1);

        client.send_publish(Message::new("t", "x").qos(2));

        client.expect_disconnect(0x9B);
    });
}

#[test]
fn without_retain_available_a_retained_publish_is_refused() {
    with_limits("retain_available = false", |broker| {
        let mut client = told(broker, Property::RetainAvailable(0));

        client.send_publish(retained("t", "x"));

        client.expect_disconnect(0x9A);
    });
}

#[test]
fn a_client_may_have_receive_maximum_publishes_under_way() {
    with_limits("receive_maximum = 2", |broker| {
        let mut client = told(broker, Property::ReceiveMaximum(2));
        for _ in 0..2 {
            client.send_publish(Message::new("t", "x").qos(2));
            assert!(matches!(client.reply(), Packet::PubRec(ack) if ack.code < 0x80));
        }

        client.send_publish(Message::new("t", "x").qos(2));

        client.expect_disconnect(0x93);
    });
}

#[test]
fn a_topic_alias_may_be_at_most_topic_alias_maximum() {
    with_limits("topic_alias_maximum = 2", |broker| {
        let mut client = told(broker, Property::TopicAliasMaximum(2));
        client.publish(Message::new("t", "x").qos(1).with(Property::TopicAlias(2)));

        client.send_publish(Message::new("t", "x").with(Property::TopicAlias(3)));

        client.expect_disconnect(0x94);
    });
}

#[test]
fn max_keep_alive_is_told_and_enforced() {
    with_limits("max_keep_alive = 1", |broker| {
        let mut old = Connect::new("old").level(4).keep_alive(600).to(broker);

        told(broker, Property::ServerKeepAlive(1)).expect_disconnect(0x8D);

        old.ping();
    });
}
