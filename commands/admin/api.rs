//! The flags that say where a broker's API is, shared by `ctl` and `why`.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use clap::ValueHint;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rusquitto::{ApiClient, ApiError};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::table::{name, one_line};
use crate::shared::failure::Failure;
use crate::shared::profile::ProfileArg;
use crate::shared::values::text_variable;

pub(super) const DEFAULT_PORT: u16 = 1883;
const MAX_SECRET_FILE: u64 = 4096;

#[derive(clap::Args)]
#[command(next_help_heading = "Broker and output")]
pub(crate) struct ApiArgs {
    /// The MQTT port of a broker on this machine [default: 1883]
    #[arg(short, long, global = true, value_parser = clap::value_parser!(u16).range(1..))]
    port: Option<u16>,
    /// The [http] listener of a broker elsewhere; without -p and --api, RUSQUITTO_API is used
    #[arg(long, global = true, value_name = "URL", value_hint = ValueHint::Url, conflicts_with = "port")]
    api: Option<String>,
    /// Read the token for --api from this file [default: RUSQUITTO_TOKEN]
    #[arg(long, global = true, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// For an https --api, trust the certificates in this PEM file [default: the system's]
    #[arg(long, global = true, value_name = "FILE")]
    cafile: Option<PathBuf>,
    /// Print the API's JSON instead of a table
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    profile: ProfileArg,
}

impl ApiArgs {
    pub(crate) fn open(&self) -> Result<Api, Failure> {
        let client = match self.api.clone().or_else(|| text_variable("RUSQUITTO_API").filter(|_| self.port.is_none())) {
            Some(url) => {
                let token = self.token_file.as_deref().map(read_secret).transpose()?;
                let token = token.or_else(|| text_variable("RUSQUITTO_TOKEN"));
                ApiClient::remote(&url, token.as_deref(), self.cafile.as_deref()).map_err(Failure::usage)?
            }
            None if self.token_file.is_some() || self.cafile.is_some() => {
                return Err(Failure::usage("--token-file and --cafile go with --api")
                    .remedy("add --api URL; a broker on this machine needs none of the three"));
            }
            None => ApiClient::local(self.port.unwrap_or(DEFAULT_PORT)),
        };
        Ok(Api { client, json: self.json, silent_nodes: RefCell::default() })
    }
}

/// The first line of a file.
pub(crate) fn read_secret(path: &Path) -> Result<String, Failure> {
    let mut text = String::new();
    let read = File::open(path).and_then(|file| file.take(MAX_SECRET_FILE).read_to_string(&mut text));
    read.map_err(|error| Failure::new(format!("cannot read {}: {error}", path.display())))?;
    let line = text.trim_start_matches('\u{feff}').trim().lines().next().map(|line| line.trim_end().to_owned());
    line.ok_or_else(|| Failure::new(format!("{} is empty", path.display())).remedy("put the secret on its first line"))
}

pub(crate) struct Api {
    client: ApiClient,
    pub json: bool,
    /// Those that any reply has named. `None` unless one came from a cluster.
    silent_nodes: RefCell<Option<BTreeSet<String>>>,
}

#[derive(Deserialize)]
struct Merged {
    silent_nodes: Option<Vec<String>>,
}

/// As a line for stderr, or nothing.
pub(crate) fn warning_of<'a>(silent_nodes: impl IntoIterator<Item = &'a String>) -> String {
    match &Vec::from_iter(silent_nodes.into_iter().map(|node| name(node)))[..] {
        [] => String::new(),
        [node] => format!("warning: the node {node} did not answer, so its part is missing; see `ctl nodes`\n"),
        nodes => {
            let nodes = nodes.join(", ");
            format!("warning: the nodes {nodes} did not answer, so their parts are missing; see `ctl nodes`\n")
        }
    }
}

impl Api {
    /// Prints the reply: as it came under `--json`, and otherwise as `render` words it.
    pub(crate) fn show<T: DeserializeOwned>(
        &self,
        (method, target, body): (&str, &str, &str),
        render: impl FnOnce(T) -> String,
    ) -> Result<(), Failure> {
        let mut reply = Vec::new();
        self.copy(method, target, body, &mut reply)?;
        let text = render(self.parse(&reply)?);
        self.print(if self.json { &reply } else { text.as_bytes() })
    }

    /// The warning comes last, where a long table leaves it in sight.
    fn print(&self, output: &[u8]) -> Result<(), Failure> {
        io::stdout().write_all(output)?;
        Ok(io::stderr().write_all(warning_of(self.silent_nodes.take().iter().flatten()).as_bytes())?)
    }

    /// A reply that is not printed.
    pub(crate) fn ask<T: DeserializeOwned>(&self, method: &str, target: &str) -> Result<T, Failure> {
        let mut reply = Vec::new();
        self.copy(method, target, "", &mut reply)?;
        self.parse(&reply)
    }

    /// Every page of the list that a reply holds under `key`.
    pub(crate) fn list(&self, path: &str, query: &[(&str, Option<&str>)], key: &str) -> Result<Vec<Value>, Failure> {
        self.pages("GET", path, query, key)
    }

    pub(crate) fn pages(
        &self,
        method: &str,
        path: &str,
        query: &[(&str, Option<&str>)],
        key: &str,
    ) -> Result<Vec<Value>, Failure> {
        let (mut all, mut after) = (Vec::new(), None::<String>);
        loop {
            let query = [query, &[("limit", Some("1000")), ("after", after.as_deref())]].concat();
            let mut reply = Vec::new();
            self.copy(method, &target(path, None, &query), "", &mut reply)?;
            let mut page: serde_json::Map<String, Value> = self.parse(&reply)?;
            all.extend(self.convert::<Vec<Value>>(page.remove(key).unwrap_or_default())?);
            after = self.convert(page.remove("next").unwrap_or_default())?;
            if after.is_none() {
                return Ok(all);
            }
        }
    }

    /// Prints a list: under `--json` as the API would if it had one page.
    pub(crate) fn show_list<T: DeserializeOwned>(
        &self,
        key: &str,
        items: Vec<Value>,
        render: impl FnOnce(Vec<T>) -> String,
    ) -> Result<(), Failure> {
        if !self.json {
            return self.print(render(self.convert(items.into())?).as_bytes());
        }
        let mut reply = serde_json::json!({ "ok": true, key: items });
        if let Some(nodes) = &*self.silent_nodes.borrow() {
            reply["silent_nodes"] = serde_json::json!(nodes);
        }
        self.print(json_line(&reply).as_bytes())
    }

    pub(crate) fn copy(&self, method: &str, target: &str, body: &str, output: &mut dyn Write) -> Result<(), Failure> {
        self.client.call(method, target, body, output).map_err(|error| match error {
            ApiError::Refused { status: 401, message, .. } => {
                Failure::new(one_line(&message)).remedy("give the token in RUSQUITTO_TOKEN, or with --token-file")
            }
            ApiError::Refused { message, .. } => {
                Failure::new(message.lines().map(one_line).collect::<Vec<_>>().join("\n"))
            }
            ApiError::Output(error) => error.into(),
            other => Failure::new(other),
        })
    }

    fn parse<T: DeserializeOwned>(&self, reply: &[u8]) -> Result<T, Failure> {
        if let Ok(Merged { silent_nodes: Some(nodes) }) = serde_json::from_slice(reply) {
            self.silent_nodes.borrow_mut().get_or_insert_default().extend(nodes);
        }
        serde_json::from_slice(reply).map_err(|error| self.unexpected(&error))
    }

    fn convert<T: DeserializeOwned>(&self, value: Value) -> Result<T, Failure> {
        serde_json::from_value(value).map_err(|error| self.unexpected(&error))
    }

    fn unexpected(&self, error: &serde_json::Error) -> Failure {
        Failure::new(format!("the reply from {} is not what a broker sends: {error}", self.client))
            .remedy("check the URL, and that the broker and this command are the same release")
    }
}

/// As the API writes it. JSON must escape only the controls below the blank, but a terminal acts on the others too.
pub(crate) fn json_line(value: &Value) -> String {
    let escaped = |c: char| if c.is_control() { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    value.to_string().chars().map(escaped).collect::<String>() + "\n"
}

/// A path, a last segment and the parameters that have a value, all escaped.
pub(crate) fn target(path: &str, name: Option<&str>, query: &[(&str, Option<&str>)]) -> String {
    let escaped = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
    let name = name.map(|name| format!("/{}", escaped(name))).unwrap_or_default();
    let pairs: Vec<_> = query.iter().filter_map(|&(key, value)| Some(format!("{key}={}", escaped(value?)))).collect();
    format!("{path}{name}{}{}", if pairs.is_empty() { "" } else { "?" }, pairs.join("&"))
}
