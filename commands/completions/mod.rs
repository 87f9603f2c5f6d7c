//! `rusquitto completions`: shell completions and man pages, made from the definitions of the flags.

mod man;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use clap::{Arg, Command, ValueEnum, ValueHint};

use crate::shared::failure::Failure;
use crate::shared::properties::PACKETS;
use crate::shared::values::{config_home, variable};

const EXAMPLES: &str = "\
Examples:
  rusquitto completions install                        Set up completion for your shell
  source <(rusquitto completions bash)                 Use it in this shell only
  rusquitto completions man ~/.local/share/man/man1    Then: man rusquitto-sub
  rusquitto completions write completions              Write all scripts, as for a package";

const FISH_INSTALL: &str = "complete -c rusquitto -n '__fish_seen_subcommand_from install' -f -a 'bash zsh fish'\n";

/// Stands for the names of the profiles while a script is generated, and gives way to the command that lists them.
const PROFILES: &str = "RUSQUITTO_PROFILES";
const LIST_PROFILES: &str = "rusquitto profile list --names 2>/dev/null";

/// Print or install shell completions, or write man pages
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, disable_help_subcommand = true, arg_required_else_help = true)]
pub(crate) struct Args {
    #[command(subcommand)]
    task: Task,
}

#[derive(clap::Subcommand)]
enum Task {
    /// Print the script for bash
    Bash,
    /// Print the script for zsh
    Zsh,
    /// Print the script for fish
    Fish,
    /// Put the script into your shell's own folder; no start-up file is edited
    #[command(after_help = EXAMPLES)]
    Install {
        /// The shell to set up [default: the one in $SHELL]
        shell: Option<Shell>,
    },
    /// Write the scripts of all shells into a directory
    #[command(after_help = EXAMPLES)]
    Write {
        /// Made if it is missing
        #[arg(value_hint = ValueHint::DirPath)]
        dir: PathBuf,
    },
    /// Write a man page for each command into a directory
    #[command(after_help = EXAMPLES)]
    Man {
        /// Made if it is missing
        #[arg(value_hint = ValueHint::DirPath)]
        dir: PathBuf,
        /// Describe the actions of a command, such as ctl status, on that command's page
        #[arg(long)]
        compact: bool,
    },
}

#[derive(Clone, Copy, ValueEnum)]
enum Shell {
    Bash,
    Zsh,
    Fish,
}

/// `cli` is the whole command line to describe.
pub(crate) fn run(args: Args, cli: &Command) -> Result<ExitCode, Failure> {
    match args.task {
        Task::Bash => io::stdout().write_all(&Shell::Bash.script(cli))?,
        Task::Zsh => io::stdout().write_all(&Shell::Zsh.script(cli))?,
        Task::Fish => io::stdout().write_all(&Shell::Fish.script(cli))?,
        Task::Install { shell } => install(shell.map_or_else(Shell::detect, Ok)?, cli)?,
        Task::Write { dir } => Shell::value_variants().iter().try_for_each(|shell| shell.write(&dir, cli).map(drop))?,
        Task::Man { dir, compact } => {
            man::write_all(cli.clone(), &dir, compact).map_err(|error| unwritable(&dir, &error))?;
            writeln!(io::stderr(), "wrote the man pages to {}", dir.display())?;
            if let Some(parent) = std::path::absolute(&dir)?.parent().filter(|_| dir.ends_with("man1")) {
                let line = format!("export MANPATH={}:$MANPATH", quoted(parent));
                writeln!(io::stderr(), "If man does not find them, add this to your shell's profile:\n  {line}")?;
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn install(shell: Shell, cli: &Command) -> Result<(), Failure> {
    let dir = shell.user_dir().ok_or_else(|| {
        Failure::new("cannot find your home directory").remedy("set HOME, or use: rusquitto completions write DIR")
    })?;
    let file = shell.write(&dir, cli)?;
    let next = match shell {
        Shell::Bash => format!(
            "Open a new shell. If the bash-completion package is not installed, add this to ~/.bashrc:\n  source {}",
            quoted(&file)
        ),
        Shell::Zsh => format!(
            "Unless that folder is in your fpath, add this to ~/.zshrc, then open a new shell:\n  \
             fpath=({} $fpath); autoload -Uz compinit && compinit",
            quoted(&dir)
        ),
        Shell::Fish => "Nothing is left to do: fish loads it by itself.".into(),
    };
    Ok(writeln!(io::stderr(), "{next}")?)
}

impl Shell {
    /// The login shell, or else the one that started this process.
    fn detect() -> Result<Self, Failure> {
        let parent = fs::read_link(format!("/proc/{}/exe", std::os::unix::process::parent_id())).ok();
        let shell = variable("SHELL").map(PathBuf::from).or(parent);
        shell.and_then(|path| Self::from_str(path.file_name()?.to_str()?, true).ok()).ok_or_else(|| {
            Failure::usage("$SHELL is not bash, zsh or fish").remedy("name one: rusquitto completions install zsh")
        })
    }

    fn script(self, cli: &Command) -> Vec<u8> {
        let generator = match self {
            Self::Bash => clap_complete::Shell::Bash,
            Self::Zsh => clap_complete::Shell::Zsh,
            Self::Fish => clap_complete::Shell::Fish,
        };
        let mut script = Vec::new();
        clap_complete::generate(generator, &mut with_hints(cli.clone()), "rusquitto", &mut script);
        let script = String::from_utf8_lossy(&script);
        match self {
            // Without -A, the outermost level takes the -h and -V of `pub` for its own.
            Self::Zsh => {
                let script = script.replacen(r#"[@]}" :"#, r#"[@]}" -A '-*' :"#, 1);
                // The generator offers the same words for all three values of -D.
                let packet = format!(":PACKET:({})", PACKETS.join(" "));
                let script = script.replace(&packet.repeat(3), &format!("{packet}:NAME: :VALUE: "));
                script.replace(&format!("({PROFILES})"), &format!("{{compadd -- $({LIST_PROFILES})}}"))
            }
            // The generator leaves out the values of positional arguments.
            Self::Fish => {
                let after = "__fish_rusquitto_using_subcommand profile; and __fish_seen_subcommand_from use remove";
                let script = script.replace(&format!(r"{PROFILES}\t''"), &format!("({LIST_PROFILES})"));
                format!("{script}{FISH_INSTALL}complete -c rusquitto -n '{after}' -f -a '({LIST_PROFILES})'\n")
            }
            Self::Bash => script.replace(PROFILES, &format!("$({LIST_PROFILES})")),
        }
        .into_bytes()
    }

    fn write(self, dir: &Path, cli: &Command) -> Result<PathBuf, Failure> {
        let file = dir.join(match self {
            Self::Bash => "rusquitto.bash",
            Self::Zsh => "_rusquitto",
            Self::Fish => "rusquitto.fish",
        });
        fs::create_dir_all(dir)
            .and_then(|()| fs::write(&file, self.script(cli)))
            .map_err(|error| unwritable(&file, &error))?;
        let _ = writeln!(io::stderr(), "wrote {}", file.display());
        Ok(file)
    }

    fn user_dir(self) -> Option<PathBuf> {
        // The XDG specification has a relative path ignored.
        let variable = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let or_home = |name, rest| variable(name).or_else(|| Some(env::home_dir()?.join(rest)));
        Some(match self {
            Self::Bash => (env::var_os("BASH_COMPLETION_USER_DIR"))
                .and_then(|list| env::split_paths(&list).find(|path| path.is_absolute()))
                .or_else(|| Some(or_home("XDG_DATA_HOME", ".local/share")?.join("bash-completion")))?
                .join("completions"),
            Self::Zsh => or_home("ZDOTDIR", "")?.join(".zfunc"),
            Self::Fish => config_home()?.join("fish/completions"),
        })
    }
}

/// Without a hint, a shell offers file names for a topic or a port.
fn with_hints(command: Command) -> Command {
    let hinted = |arg: Arg| match arg.get_long() {
        Some("property") => arg.value_parser(PACKETS),
        _ if arg.get_id() == "profile" => arg.value_parser([PROFILES]),
        _ if arg.get_action().takes_values() && arg.get_value_hint() == ValueHint::Unknown => {
            arg.value_hint(ValueHint::Other)
        }
        _ => arg,
    };
    command.mut_args(hinted).mut_subcommands(with_hints)
}

fn quoted(path: &Path) -> String {
    format!("'{}'", path.display().to_string().replace('\'', r"'\''"))
}

fn unwritable(path: &Path, error: &io::Error) -> Failure {
    Failure::new(format_args!("cannot write {}: {error}", path.display()))
        .remedy("check that it lies in a directory that you may write to")
}
