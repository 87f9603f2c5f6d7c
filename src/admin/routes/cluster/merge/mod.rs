//! Makes one reply of the members' replies to the same request. What a merge does not name, it passes on as it came.

mod client;
mod lists;
mod reload;
mod status;
mod streams;

use serde_json::{Map, Value};

pub(in crate::admin::routes) use client::{client, kick};
pub(in crate::admin::routes) use lists::{bridges, clients, groups, realms};
pub(in crate::admin::routes) use reload::reload;
pub(in crate::admin::routes) use status::status;
pub(in crate::admin::routes) use streams::{live, trace};

type Object = Map<String, Value>;

/// The fields of a reply, without its `ok`.
#[derive(serde::Deserialize)]
struct Fields {
    #[serde(rename = "ok")]
    _ok: bool,
    #[serde(flatten)]
    all: Object,
}

/// Adds counts, also those in objects. A flag is set if either has it, and of anything else the first stays.
fn add(total: &mut Value, more: &Value) {
    match (total, more) {
        (total @ Value::Null, _) => *total = more.clone(),
        (Value::Bool(total), Value::Bool(more)) => *total |= more,
        (Value::Number(total), Value::Number(more)) => {
            *total = total.as_u64().unwrap_or(0).saturating_add(more.as_u64().unwrap_or(0)).into();
        }
        (Value::Object(total), Value::Object(more)) => add_fields(total, more, more.keys()),
        _ => {}
    }
}

fn add_fields(total: &mut Object, more: &Object, keys: impl IntoIterator<Item = impl AsRef<str>>) {
    for (key, value) in keys.into_iter().filter_map(|key| more.get_key_value(key.as_ref())) {
        add(total.entry(key).or_insert(Value::Null), value);
    }
}

/// Takes the objects out of a list, and gives each the name of its node.
fn take_list(reply: &mut Object, key: &str, node: &str) -> Vec<Object> {
    let mut list: Vec<Object> = reply.remove(key).and_then(|it| serde_json::from_value(it).ok()).unwrap_or_default();
    for item in &mut list {
        item.insert("node".into(), node.into());
    }
    list
}

fn text<'a>(object: &'a Object, key: &str) -> &'a str {
    object.get(key).and_then(Value::as_str).unwrap_or_default()
}
