//! Where the settings come from, and in which order.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::check::check;
use super::error::ConfigError;
use super::mosquitto::{self, Invocation, Translation};
use super::parse::{Node, quoted, table};
use super::schema::{Config, Limits};
use super::text::read_text;

const VARIABLE_PREFIX: &str = "RUSQUITTO__";
/// Twice the depth of the deepest key.
const MAX_STEPS: usize = 8;

/// A settings file, if any, and what overrides it. Every `load` reads the file again.
pub(crate) struct Source {
    file: Option<PathBuf>,
    /// The text of a file that can be read only once, such as `/dev/stdin`.
    piped: Option<String>,
    /// Weakest first.
    overrides: Vec<Override>,
    /// In bytes.
    memory_cap: Option<u64>,
    /// With this, the file is a mosquitto.conf, and the defaults are Mosquitto's.
    mosquitto: Option<Invocation>,
    /// With this, `piped` comes from a program, and these are its defaults.
    in_code: Option<fn(&mut Config)>,
}

struct Override {
    label: String,
    path: Vec<String>,
    value: String,
}

impl Source {
    /// Each of `assignments` is `KEY=VALUE`. They beat the `RUSQUITTO__` variables, which beat the file.
    pub(crate) fn new(
        file: Option<PathBuf>,
        environment: impl IntoIterator<Item = (OsString, OsString)>,
        assignments: &[String],
    ) -> Result<Self, ConfigError> {
        let mut overrides: Vec<_> = environment.into_iter().filter_map(from_variable).collect::<Result<_, _>>()?;
        // Shorter steps first, so that the position 2 comes before 10.
        overrides
            .sort_by_cached_key(|item| item.path.iter().map(|step| (step.len(), step.clone())).collect::<Vec<_>>());
        for assignment in assignments {
            overrides.push(from_assignment(assignment)?);
        }
        let is_pipe = |path: &&Path| path.metadata().is_ok_and(|metadata| !metadata.is_file());
        let piped = file.as_deref().filter(is_pipe).map(read_text).transpose()?;
        Ok(Self { file, piped, overrides, memory_cap: None, mosquitto: None, in_code: None })
    }

    /// Settings that a program gives: keys with their values, over `text`, over what `set_defaults` does.
    pub(crate) fn in_code(
        text: String,
        assignments: &[(String, String)],
        set_defaults: fn(&mut Config),
    ) -> Result<Self, ConfigError> {
        let read = |(key, value): &(String, String)| {
            let item = from_assignment(&format!("{key}={value}"))?;
            Ok(Override { label: format!("set({:?})", item.path.join(".")), ..item })
        };
        let overrides = assignments.iter().map(read).collect::<Result<_, ConfigError>>()?;
        Ok(Self {
            file: None,
            piped: Some(text),
            overrides,
            memory_cap: None,
            mosquitto: None,
            in_code: Some(set_defaults),
        })
    }

    /// Has every load start from budgets that fit in this many bytes. A value that is given replaces them as usual.
    pub(crate) fn with_memory_cap(self, memory_cap: Option<u64>) -> Self {
        Self { memory_cap, ..self }
    }

    pub(crate) fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    /// Has the file read as a mosquitto.conf, by a Mosquitto that was given `-p` with each of `ports`.
    pub(crate) fn read_as_mosquitto(self, ports: Vec<u16>, persistence_location: Option<PathBuf>) -> Self {
        Self { mosquitto: Some(Invocation { ports, persistence_location }), ..self }
    }

    /// The directories and files that a mosquitto.conf includes at the moment.
    pub(crate) fn included(&self) -> Vec<PathBuf> {
        let text = self.mosquitto.as_ref().and_then(|_| self.text().ok());
        text.map_or_else(Vec::new, |text| mosquitto::included(self.name(), &text))
    }

    /// Reads and checks the settings. The files that they name are not opened.
    pub(crate) fn load(&self) -> Result<Config, ConfigError> {
        let text = self.text()?;
        let config = self.parse(&text)?;
        let secrets_are_overrides = !self.overrides.is_empty()
            && config.has_secrets()
            && self.without_overrides().parse(&text).is_ok_and(|alone| !alone.has_secrets());
        Ok(Config { secrets_are_overrides, ..config })
    }

    fn without_overrides(&self) -> Self {
        let Self { file, piped, mosquitto, .. } = self;
        Self { file: file.clone(), piped: piped.clone(), overrides: Vec::new(), mosquitto: mosquitto.clone(), ..*self }
    }

    /// The TOML that the file means, once that is known to load.
    pub(crate) fn to_toml(&self) -> Result<String, ConfigError> {
        self.interpret(&self.text()?).map(|(_, toml)| toml)
    }

    fn text(&self) -> Result<String, ConfigError> {
        match (&self.piped, &self.file) {
            (Some(text), _) => Ok(text.clone()),
            (None, Some(path)) => read_text(path),
            (None, None) => Ok(String::new()),
        }
    }

    /// A pipe has no directory, so its paths are relative to the working one.
    fn name(&self) -> &Path {
        match (&self.in_code, &self.piped) {
            (Some(_), _) => Path::new("the settings"),
            (None, Some(_)) => Path::new("the piped settings"),
            (None, None) => self.file().unwrap_or(Path::new("")),
        }
    }

    pub(super) fn parse(&self, text: &str) -> Result<Config, ConfigError> {
        self.interpret(text).map(|(config, _)| config)
    }

    fn interpret(&self, text: &str) -> Result<(Config, String), ConfigError> {
        let Some(invocation) = &self.mosquitto else { return Ok((self.parse_toml(self.name(), text)?, text.into())) };
        let translation = mosquitto::translate(self.name(), text, invocation)?;
        let config = self.parse_toml(Path::new(Translation::NAME), &translation.text);
        let config = config.map_err(|error| translation.locate(error, self.file().unwrap_or(Path::new("-p"))))?;
        Ok((Config { notes: translation.notes, ..config }, translation.text))
    }

    fn parse_toml(&self, path: &Path, text: &str) -> Result<Config, ConfigError> {
        let mut layers = vec![Node::from_file(path, text)?];
        layers.extend(self.overrides.iter().map(|item| Node::from_override(&item.label, &item.path, &item.value)));

        let (mut config, outline) = (Config::default(), Config::outline());
        if let Some(cap) = self.memory_cap {
            config.limits = Limits::defaults_within(cap);
        }
        if let Some(set_defaults) = self.in_code {
            set_defaults(&mut config);
        }
        config.startup.persistence.dir = path.with_file_name(&config.startup.persistence.dir);
        config.startup.history.dir = path.with_file_name(&config.startup.history.dir);
        for layer in &layers {
            table(&mut [&mut config], layer, &outline)?;
        }
        let origin = |key: &str| layers.iter().rev().find_map(|layer| layer.find(key)).map(|node| node.origin);
        if origin("tls.bind").is_none() {
            config.startup.tls.bind.clone_from(&config.startup.server.bind);
        }
        config.fit_to_cluster();
        check(&config).map_err(|conflict| match conflict.keys.iter().find_map(|key| origin(key)) {
            Some(origin) => origin.locate(conflict.error),
            None => conflict.error,
        })?;
        Ok(config)
    }
}

fn from_variable((name, value): (OsString, OsString)) -> Option<Result<Override, ConfigError>> {
    let name = name.to_string_lossy();
    let path = name.strip_prefix(VARIABLE_PREFIX)?.splitn(MAX_STEPS, "__").map(str::to_lowercase).collect();
    let label = name.escape_debug().to_string();
    Some(match value.into_string() {
        Ok(value) => Ok(Override { label, path, value }),
        Err(_) => Err(ConfigError::new("the value is not UTF-8 text", "set it in a UTF-8 locale").given_by(label)),
    })
}

/// The key is dotted as in TOML, but a step needs quotes only when it holds a `.` or a `=`.
fn from_assignment(assignment: &str) -> Result<Override, ConfigError> {
    let (mut path, mut step, mut quote) = (Vec::new(), String::new(), None);
    for (at, c) in assignment.char_indices() {
        match (quote, c) {
            (None, '"' | '\'') => quote = Some(c),
            (Some(open), _) if c == open => quote = None,
            (None, '.') if path.len() < MAX_STEPS => path.push(std::mem::take(&mut step)),
            (None, '=') => {
                path.push(step.trim().to_owned());
                let label = format!("--set {}", path.join(".").escape_debug());
                return Ok(Override { label, path, value: assignment[at + 1..].trim().to_owned() });
            }
            _ => step.push(c),
        }
    }
    // What follows the key may be a secret.
    let key = assignment.split(|c: char| !c.is_ascii_alphanumeric() && !"_.".contains(c)).next().unwrap_or_default();
    Err(ConfigError::new(
        format!("--set needs KEY=VALUE, and {} is not followed by =", quoted(key)),
        "write it as in --set server.port=1885",
    ))
}
