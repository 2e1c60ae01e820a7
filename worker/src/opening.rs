//! What a task starts from, and the first thing that its model reads.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::LazyLock;

use anyhow::Result;
use llm::Tool;
use policies::gate;
use protocol::secrets::mask;
use protocol::sources::Fetch;
use protocol::text::{clip, fenced, one_line};
use protocol::workspace::{Base, Overview, Prepare};
use protocol::{Authority, Deliverable, Failure, Heard, Mandate, ProofKind, Repo, Task};
use regex::Regex;

use crate::journal::Opening;
use crate::{Worker, memory, outreach, plan};

const LONGEST_LISTING: usize = 2000;
const LONGEST_AGENTS_MD: usize = 16_000;

pub async fn open(worker: &Worker, task: &Task) -> Result<Opening> {
    let name = &task.mandate.repo;
    let repo = Repo::find(&worker.repos, name)
        .ok_or_else(|| Failure::Refused(format!("{name} is not in the configuration")))?;
    let head = worker.bus.call(&Fetch { repo: repo.name.clone() }).await?;
    let base = Base { repo: repo.name.clone(), commit: head.commit.clone(), setup: repo.setup.clone() };
    let overview = worker.bus.call(&Prepare { base: base.clone() }).await?;
    let events = worker.store.read().await?.events_of(&task.id).await?;
    let reviews = head.hosted && events.iter().any(may_be_about_a_pull);
    let (memory_tools, pack) = memory::open(worker, task, &head.audience, &events).await?;
    Ok(Opening {
        brief: mask(&brief(&task.mandate, repo, &overview, &pack)).into_owned(),
        conventions: mask(&conventions(&overview, head.hosted)).into_owned(),
        suites: repo.suites.clone(),
        system: include_str!("prompts/worker.md").to_owned(),
        tools: [
            tools(&task.mandate, repo, reviews)?,
            memory_tools,
            outreach::tools(worker, task).await?,
            plan::tools(worker, task).await?,
        ]
        .concat(),
        head,
        base,
    })
}

/// What is said in a pull request comes with a line that names its diff.
fn may_be_about_a_pull(Heard { event, .. }: &Heard) -> bool {
    static SIGNS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)pull|review|[#!][0-9]|(?-u:\b)[pm]rs?(?-u:\b|[0-9])|审|合并请求")
            .expect("a valid pattern")
    });
    SIGNS.is_match(&event.text) || event.opening.as_ref().is_some_and(|opening| SIGNS.is_match(&opening.text))
}

/// Only those that it can use, since each is paid for at every step.
fn tools(mandate: &Mandate, repo: &Repo, reviews: bool) -> Result<Vec<Tool>> {
    let mut tools: Vec<Tool> = serde_json::from_str(include_str!("prompts/tools.json"))?;
    tools.retain(|tool| {
        gate::by_mandate(mandate, &tool.name).is_none()
            && (tool.name != gate::INSTALL || repo.setup.is_some())
            && (reviews || ![gate::CHECK_OUT, gate::REVIEW].contains(&tool.name.as_str()))
    });
    for tool in tools.iter_mut().filter(|tool| tool.name == gate::ANSWER && mandate.is_unprompted()) {
        tool.parameters["properties"].as_object_mut().and_then(|all| all.remove("file"));
    }
    Ok(tools)
}

fn brief(mandate: &Mandate, repo: &Repo, overview: &Overview, memories: &str) -> String {
    let mut brief = format!(
        "Repository: {}\nTest suite: {}\nFiles: {}\n",
        repo.name,
        repo.suites.iter().map(ToString::to_string).collect::<Vec<_>>().join("\nTest suite: "),
        listing(&overview.files)
    );
    if let Some(agents_md) = &overview.agents_md {
        write!(
            brief,
            "\nThe project's conventions, from AGENTS.md:\n{}\n",
            fenced(&clip(agents_md, LONGEST_AGENTS_MD))
        )
        .ok();
    }
    brief += memories;
    brief += &match &mandate.authority {
        Authority::Member { .. } => {
            format!("\n{}\nMandate: do what the request below asks.", include_str!("prompts/request.md"))
        }
        Authority::Policy { instructions, .. } if mandate.delivers == Deliverable::Answer => {
            return format!(
                "{brief}\nMandate: you overheard what follows. You may answer it, or give_up; you cannot ask or submit. {instructions}\n"
            );
        }
        Authority::Policy { instructions, .. } => {
            format!(
                "\nMandate: you overheard what follows. Unless someone speaks to you, you cannot ask or answer. {instructions}"
            )
        }
    };
    brief
        + match mandate.proof {
            ProofKind::Reproduce | ProofKind::Unproved => "\n",
            ProofKind::Suite => " This task needs no failing test; the suite must still pass.\n",
            ProofKind::None => " This task may change only prose files, and needs no test.\n",
        }
}

/// How the repository words its changes. It holds nothing that the repository's readers cannot see.
fn conventions(overview: &Overview, hosted: bool) -> String {
    let subjects: Vec<_> = overview.commit_subjects.iter().map(|subject| one_line(subject, 100)).collect();
    let mut text = format!("Recent commit subjects: {subjects:?}\n");
    if let Some(template) = overview.pull_request_template.as_ref().filter(|_| hosted) {
        write!(
            text,
            "Pull request template (tick only what is true):\n{}\n",
            fenced(&clip(template, LONGEST_LISTING))
        )
        .ok();
    }
    text
}

/// Every file if they fit; otherwise folders, as deep as fits.
fn listing(files: &[String]) -> String {
    let to_depth = |depth: usize| {
        let mut entries: BTreeMap<&str, usize> = BTreeMap::new();
        for file in files {
            *entries
                .entry(file.match_indices('/').nth(depth).map_or(file, |(slash, _)| &file[..=slash]))
                .or_default() += 1;
        }
        let entry = |(path, count): (&str, usize)| {
            if path.ends_with('/') { format!("{path}({count} files)") } else { path.to_owned() }
        };
        entries.into_iter().map(entry).collect::<Vec<_>>().join(" ")
    };
    let fitting =
        [usize::MAX, 2, 1].into_iter().map(to_depth).find(|listing| listing.len() <= LONGEST_LISTING);
    fitting.unwrap_or_else(|| clip(&to_depth(0), LONGEST_LISTING).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_repository_is_listed_by_folder() {
        let mut files = vec!["README".to_owned(), "src/a.py".to_owned()];
        assert_eq!(listing(&files), "README src/a.py");
        files.extend((0..500).map(|n| format!("src/gen/{n}.py")));
        assert_eq!(listing(&files), "README src/a.py src/gen/(500 files)");
    }
}
