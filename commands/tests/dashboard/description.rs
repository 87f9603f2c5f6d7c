//! Holds `/api/openapi.json` to the real routes: their paths, methods, tokens, parameters and replies.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::routes::{follow, publish};
use super::*;
use crate::support::Cluster;
use crate::support::mqtt::Message;

/// axum cannot list a router's paths.
const ROUTER: &str = include_str!("../../../src/admin/routes/mod.rs");
const MANAGER: &str = "a manager";

struct Description(Value);

impl Description {
    fn of(broker: &Broker) -> Self {
        Self(serde_json::from_str(&broker.http("GET /api/openapi.json", READER, "").body).unwrap())
    }

    fn resolve<'a>(&'a self, it: &'a Value) -> &'a Value {
        it["$ref"].as_str().map_or(it, |pointer| self.0.pointer(&pointer[1..]).expect("a reference leads somewhere"))
    }

    /// Stricter than JSON Schema, in that every field has to be described.
    fn check(&self, schema: &Value, value: &Value) -> Result<(), String> {
        let schema = self.resolve(schema);
        if let Some(choices) = schema["anyOf"].as_array() {
            return choices.iter().map(|choice| self.check(choice, value)).reduce(|a, b| b.or(a)).unwrap();
        }
        let allows = |kind: &str| {
            schema["type"] == kind || schema["type"].as_array().is_some_and(|it| it.contains(&json!(kind)))
        };
        let fits = match value {
            Value::Null => allows("null"),
            Value::Bool(_) => allows("boolean"),
            Value::Number(number) => allows("number") || (allows("integer") && !number.is_f64()),
            Value::String(_) => allows("string"),
            Value::Array(items) => {
                items.iter().try_for_each(|item| self.check(&schema["items"], item))?;
                allows("array")
            }
            Value::Object(fields) => {
                for (name, field) in fields {
                    let described = schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]);
                    self.check(described, field).map_err(|error| format!("{name}: {error}"))?;
                }
                let mut required = schema["required"].as_array().into_iter().flatten();
                allows("object") && required.all(|name| fields.contains_key(name.as_str().unwrap()))
            }
        };
        fits.then_some(()).ok_or_else(|| format!("{value} does not fit {schema}"))
    }
}

#[test]
fn the_paths_methods_tokens_and_parameters_are_the_real_ones() {
    let broker = Broker::start(&format!("{HTTP}management_tokens = [{{ token = '{MANAGER}' }}]"), 1);
    let description = Description::of(&broker);
    let paths = description.0["paths"].as_object().unwrap();
    let routed = ROUTER.split(".route(\"").skip(1).map(|rest| rest.split('"').next().unwrap().replace('*', ""));
    assert_eq!(BTreeSet::from_iter(routed.chain(["/".into()])), BTreeSet::from_iter(paths.keys().cloned()));

    for (path, operations) in paths {
        for method in ["get", "post", "put", "delete"] {
            // An unknown parameter keeps a route from acting, and makes it name those that it has.
            let line = format!("{} {}?unknown=1", method.to_uppercase(), path.replace(['{', '}'], ""));
            let Some(operation) = operations.get(method) else {
                assert_eq!(broker.http(&line, ADMIN, "").status, 405, "{line}");
                continue;
            };
            let security = operation["security"].as_array().unwrap();
            for (scheme, token) in
                [("", ""), ("read_token", READER), ("management_token", MANAGER), ("admin_token", ADMIN)]
            {
                let is_let_in = !matches!(broker.http(&line, token, "").status, 401 | 403);
                assert_eq!(
                    is_let_in,
                    security.is_empty() || security.iter().any(|it| it.get(scheme).is_some()),
                    "{line}"
                );
            }
            if !security.is_empty() {
                let parameters =
                    operation["parameters"].as_array().into_iter().flatten().map(|it| description.resolve(it));
                let names =
                    Vec::from_iter(parameters.filter(|it| it["in"] == "query").map(|it| it["name"].as_str().unwrap()));
                let takes =
                    format!("this route takes {}", if names.is_empty() { "none".into() } else { names.join(", ") });
                let refusal = broker.http(&line, ADMIN, "").expect(400);
                assert!(refusal["message"].as_str().unwrap().ends_with(&takes), "{line}: {refusal}");
            }
        }
    }
}

#[test]
fn the_replies_have_the_fields_that_are_described() {
    let (_remote, bridge) = browser::refusing_bridge();
    let broker = Broker::start(&format!("{HTTP}[persistence]\nenabled = true\n[history]\nenabled = true\n{bridge}"), 2);

    check_replies(&broker);
}

#[test]
fn a_clusters_replies_have_the_fields_that_are_described() {
    let (_remote, bridge) = browser::refusing_bridge();
    let Some(cluster) = Cluster::start(&format!("{HTTP}[history]\nenabled = true\n{bridge}")) else { return };

    check_replies(&cluster[1]);
}

fn check_replies(broker: &Broker) {
    let description = Description::of(broker);
    let (live, trace) = (follow(broker, "live?filter=t"), follow(broker, "trace?payloads=true"));
    let [mut plug, mut other] = ["plug", "other"].map(|id| broker.client(id));
    for filter in ["t", "T", "$share/g/t"] {
        other.subscribe(filter, 1);
    }
    plug.publish(Message::new("t", "1").qos(1).retained());
    publish(broker, json!({ "topic": "t", "payload_base64": "/w==" }));
    let check = |method: &str, path: &str, kind: &str, reply: &Value| {
        let schema =
            &description.0["paths"][path][method.to_lowercase()]["responses"]["200"]["content"][kind]["schema"];
        assert_eq!(description.check(schema, reply), Ok(()), "{method} {path}");
    };
    for line in live.filter(|line| line["topics"] != json!([])).take(1) {
        check("GET", "/api/live", "application/x-ndjson", &line);
    }
    for line in trace.take_while(|line| line["client_id"] != "$http") {
        check("GET", "/api/trace", "application/x-ndjson", &line);
    }

    let mut asked = BTreeSet::new();
    // A drain may disconnect a client at once, so it comes after all that needs one.
    let (drain, others): (Vec<_>, Vec<_>) =
        description.0["paths"].as_object().unwrap().iter().partition(|(path, _)| *path == "/api/drain");
    for (paths, method) in
        [&others, &drain].into_iter().flat_map(|it| ["GET", "POST", "DELETE"].map(|method| (it, method)))
    {
        for &(path, operations) in paths {
            if operations[method.to_lowercase()]["responses"]["200"]["content"]["application/json"]["schema"].is_null()
            {
                continue;
            }
            let (query, body) = match &path[..] {
                "/api/client" => ("?id=plug", ""),
                "/api/why" => ("?topic=t&from=plug", ""),
                "/api/history/values" => ("?topic=t", ""),
                "/api/topics" => ("?filter=t&payload_bytes=1", ""),
                "/api/reload" => ("?dry_run=true", ""),
                "/api/drain" if method == "POST" => ("?over=86400", ""),
                "/api/publish" => ("", r#"{"topic": "t"}"#),
                "/api/realms" if method == "POST" => ("", r#"{"realm": "made", "ttl": 3600}"#),
                _ => ("", ""),
            };
            let target = path.replace("{id}", "other").replace("{name}", "made") + query;
            check(
                method,
                path,
                "application/json",
                &broker.http(&format!("{method} {target}"), ADMIN, body).expect(200),
            );
            asked.insert((method, path));
        }
    }
    assert!(asked.len() > 20, "{asked:?}");
}
