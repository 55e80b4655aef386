//! The flags with which each program describes itself to a shell and to `man`.

use std::fs;
use std::path::{Path, PathBuf};

use clap_complete::Shell;
use nats_sink_model::config::expand_home;
use nats_sink_model::record::Reason;

use crate::files;

#[derive(Debug, clap::Args)]
#[group(multiple = false)]
pub struct Completion {
    /// Print the completion script for a shell [default: $SHELL]
    #[arg(long, value_name = "SHELL")]
    show_completion: Option<Option<Shell>>,
    /// Save that script under your home directory
    #[arg(long, value_name = "SHELL")]
    install_completion: Option<Option<Shell>>,
    /// Write a man page for each command into this folder
    #[arg(long, value_name = "FOLDER")]
    man_pages: Option<PathBuf>,
}

impl Completion {
    pub fn script(shell: Shell, mut program: clap::Command) -> String {
        let (name, mut script) = (program.get_name().to_owned(), Vec::new());
        clap_complete::generate(shell, &mut program, &name, &mut script);
        // For bash it spells a hyphenated name in two ways, so no command's flags would be found.
        let (stray, meant) = (name.replace('-', "__subcmd__"), name.replace('-', "__"));
        String::from_utf8_lossy(&script).replace(&stray, &meant)
    }

    /// What to print, or `None` if none of the flags was given.
    pub fn run(&self, program: clap::Command) -> Result<Option<String>, Reason> {
        if let Some(folder) = &self.man_pages {
            return write_man_pages(program, folder).map(Some);
        }
        let Some(named) = self.show_completion.or(self.install_completion) else {
            return Ok(None);
        };
        let shell = named
            .or_else(Shell::from_env)
            .ok_or("name the shell, such as bash")?;
        let name = program.get_name().to_owned();
        let script = Self::script(shell, program);
        match self.install_completion {
            Some(_) => install(shell, &name, &script).map(Some),
            None => Ok(Some(script)),
        }
    }
}

/// The shell's start-up files are the user's, so they are left alone.
fn install(shell: Shell, name: &str, script: &str) -> Result<String, Reason> {
    let (place, advice) = match shell {
        Shell::Bash => (
            format!("~/.local/share/bash-completion/completions/{name}"),
            "",
        ),
        Shell::Fish => (format!("~/.config/fish/completions/{name}.fish"), ""),
        Shell::Zsh => (format!("~/.zfunc/_{name}"), ", if ~/.zfunc is in its fpath"),
        _ => return Err(format!("for {shell}, save the output of --show-completion").into()),
    };
    let path = expand_home(&place, &place)?;
    files::replace(&path, script).map_err(|error| format!("cannot write {place}: {error}"))?;
    Ok(format!("Saved {place}. A new shell will use it{advice}."))
}

fn write_man_pages(program: clap::Command, folder: &Path) -> Result<String, Reason> {
    let place = folder.display();
    fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(program, folder))
        .map_err(|error| format!("cannot write the man pages into {place}: {error}"))?;
    Ok(format!("Saved the man pages in {place}."))
}
