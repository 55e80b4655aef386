//! The manual's guides, commands and links, the help and the man pages.

mod guides;
mod links;
mod shown;
mod workshop;

use std::fs;
use std::path::Path;

use self::shown::{Shown, pages};
use self::workshop::{Workshop, why_not_run};
use crate::support::{Command, assert_says, nats_sink, skip};

const PROGRAMS: [&str; 3] = ["nats-sink", "nats-sink-metrics", "nats-sink-observe"];

fn bin_folder() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_nats-sink")).parent().unwrap()
}

/// The real command line knows each command and flag that is shown.
async fn assert_known(page: &str, shown: &Shown) {
    for words in shown.commands() {
        let asked = Command::new(bin_folder().join(words[0])).args(&words[1..]);
        let help = asked.arg("--help").finish().await;
        assert_eq!(help.code, Some(0), "{page}: {}\n{}", shown.line, help.log());
        let known: Vec<_> = shown::flags(&help.stdout).collect();
        for flag in shown::flags(&shown.line) {
            assert!(known.contains(&flag), "{page}: {words:?} has no {flag}");
        }
    }
}

#[tokio::test]
async fn each_example_runs_in_its_pages_order_and_each_synopsis_is_true() {
    let mut examples_run = 0;
    for (page, commands) in pages() {
        let mut workshop = None;
        for shown in commands {
            if shown.is_synopsis {
                assert_known(&page, &shown).await;
            } else if guides::is_followed(&page) {
                continue;
            } else if let Some(reason) = why_not_run(&shown.line) {
                assert_known(&page, &shown).await;
                skip(&format!("`{}` is only parsed: {reason}", shown.line));
            } else {
                if workshop.is_none() {
                    workshop = Some(Workshop::for_page(&page).await);
                }
                workshop.as_ref().unwrap().run(&shown.line).await;
                examples_run += 1;
            }
        }
    }
    assert!(
        examples_run >= 30,
        "only {examples_run} examples were found"
    );
}

#[tokio::test]
async fn each_program_writes_a_man_page_for_each_command() {
    let home = tempfile::tempdir().unwrap();
    let folder = home.path().join("man/man1");
    let write = |program, folder: &Path| {
        let command = Command::new(bin_folder().join(program));
        command.arg("--man-pages").arg(folder).finish()
    };
    for program in PROGRAMS {
        write(program, &folder).await.expect_code(0);
    }
    for (page, text) in [
        ("nats-sink.1", r"nats\-sink\-run(1)"),
        ("nats-sink-dlq-redrive.1", r"\-\-execute"),
        ("nats-sink-metrics-show.1", r"\-\-allow\-stale"),
        ("nats-sink-observe-otlp-export.1", r"\-\-dry\-run"),
    ] {
        let page = fs::read_to_string(folder.join(page)).unwrap();
        assert!(page.contains(text), "{page}");
    }
    let refused = write("nats-sink", &folder.join("nats-sink.1")).await;
    let complaint = refused.expect_code(1).stderr;
    assert_says(&complaint, &["cannot write the man pages"]);
}

#[tokio::test]
async fn the_help_lists_each_command_once_under_a_job() {
    let folder = tempfile::tempdir().unwrap();
    let writing = nats_sink(["--man-pages"]).arg(folder.path());
    writing.exits_with(0).await;
    let man_page = fs::read_to_string(folder.path().join("nats-sink.1")).unwrap();
    let man_page = man_page.replace(r"\-", "-");
    let mut commands: Vec<_> = man_page
        .lines()
        .filter_map(|line| line.strip_prefix("nats-sink-")?.strip_suffix("(1)"))
        .collect();
    assert!(commands.contains(&"run"), "{man_page}");

    let help = nats_sink(["--help"]).exits_with(0).await.stdout;
    let mut listed = Vec::new();
    for section in help.split("\n\n") {
        if let Some((job, entries)) = section.split_once(":\n")
            && job != "Options"
        {
            let entries = entries.lines().map(|entry| entry.trim().split_once("  "));
            listed.extend(entries.map(|entry| entry.expect("a name and a summary").0));
        }
    }
    commands.sort_unstable();
    listed.sort_unstable();
    assert_eq!(listed, commands, "see JOBS in commands/help.rs");
    assert_says(&help, &["Get started:\n  init ", "Options:", "--version"]);
}
