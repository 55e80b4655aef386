//! Each relative link of the manual leads to a file, and each anchor to a heading.

use std::fs;
use std::path::Path;

use crate::support::{files_under, project_root};

/// The lines outside code blocks.
fn prose(page: &str) -> impl Iterator<Item = &str> {
    let mut in_code = false;
    page.lines().filter(move |line| {
        let is_fence = line.trim_start().starts_with("```");
        in_code ^= is_fence;
        !in_code && !is_fence
    })
}

fn relative_links(page: &str) -> Vec<String> {
    let prose = Vec::from_iter(prose(page)).join("\n");
    let without_code = |paragraph: &str| String::from_iter(paragraph.split('`').step_by(2));
    let text = String::from_iter(prose.split("\n\n").map(without_code));
    let targets = text.split("](").skip(1);
    let targets = targets.filter_map(|rest| Some(rest.split_once(')')?.0));
    let relative = targets.filter(|target| !target.contains("://"));
    relative.map(str::to_owned).collect()
}

/// As GitHub names them.
fn anchors(page: &str) -> Vec<String> {
    let mut anchors = Vec::new();
    for line in prose(page).filter(|line| line.starts_with('#')) {
        let mut name = line.trim_start_matches('#').trim().to_lowercase();
        name.retain(|letter| letter.is_alphanumeric() || " -_".contains(letter));
        let name = name.replace(' ', "-");
        let (mut anchor, mut repeats) = (name.clone(), 0);
        while anchors.contains(&anchor) {
            repeats += 1;
            anchor = format!("{name}-{repeats}");
        }
        anchors.push(anchor);
    }
    anchors
}

fn resolves(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = match file {
        "" => page.to_owned(),
        _ => page.with_file_name(file),
    };
    if anchor.is_empty() {
        return target.exists();
    }
    fs::read_to_string(target).is_ok_and(|text| anchors(&text).iter().any(|it| it == anchor))
}

#[test]
fn each_relative_link_and_anchor_resolves() {
    let root = project_root();
    let mut pages = vec![root.join("README.md"), root.join("CHANGELOG.md")];
    pages.extend(files_under(&root.join("docs")));
    pages.extend(files_under(&root.join("examples")));
    pages.retain(|path| path.extension().is_some_and(|ending| ending == "md"));
    let (mut checked, mut broken) = (0, Vec::new());
    for page in &pages {
        for link in relative_links(&fs::read_to_string(page).unwrap()) {
            checked += 1;
            if !resolves(page, &link) {
                let name = page.strip_prefix(root).unwrap().display();
                broken.push(format!("{name}: {link}"));
            }
        }
    }
    assert!(checked > pages.len(), "only {checked} links were found");
    assert!(broken.is_empty(), "broken links:\n{}", broken.join("\n"));
}

#[test]
fn a_missing_file_or_heading_is_noticed_and_code_is_passed_over() {
    let text = "# The `a_b` key\n# The a_b key\n```sh\n# comment [x](code)\n```\n`[x](span)` \
                [1](#the-a_b-key) [2](p.md#the-a_b-key-1) [`3`](#comment) [4](gone.md) \
                [5](https://example.com)";
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("p.md");
    fs::write(&page, text).unwrap();
    let mut links = relative_links(text);
    assert_eq!(links.len(), 4);
    links.retain(|link| !resolves(&page, link));
    assert_eq!(links, ["#comment", "gone.md"]);
}
