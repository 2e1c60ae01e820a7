//! Submodules and LFS files in a checkout. They come from the connectors, as a commit of their own.

use std::path::PathBuf;

use anyhow::Result;
use git::Git;

/// Submodules' files are plain files, which only this index knows.
const MODULES_INDEX: &str = "GIT_INDEX_FILE=.git/modules.index";

/// So that a setup's own `git submodule update` leaves them alone, and succeeds.
const NO_UPDATES: &str = r"git config -z -f .gitmodules --name-only --get-regexp '^submodule\..*\.path$' |
    sed -z 's/path$/update/' | xargs -0 -I{} git config {} none";

/// Notes which supplement a commit has, or that it needs none.
pub fn record(mirror: &Git, commit: &str, supplement: &str) -> Result<()> {
    let note = tempfile::NamedTempFile::new_in(mirror.dir())?;
    std::fs::write(&note, supplement)?;
    std::fs::create_dir_all(notes(mirror))?;
    Ok(note.persist(notes(mirror).join(commit)).map(drop)?)
}

pub fn is_recorded(mirror: &Git, commit: &str) -> bool {
    notes(mirror).join(commit).exists()
}

/// The settings may have changed since they were made.
pub fn forget(mirror: &Git) {
    std::fs::remove_dir_all(notes(mirror)).ok();
}

/// The tree of all its submodules' files.
pub async fn modules(mirror: &Git, commit: &str) -> Option<String> {
    mirror.run(&["rev-parse", "--quiet", "--verify", &format!("{}:modules", of(mirror, commit)?)]).await.ok()
}

/// Shell for before and after git checks the commit out.
pub async fn around_checkout(mirror: &Git, commit: &str) -> [String; 2] {
    let lfs = of(mirror, commit).map(|supplement| {
        format!(
            "git config tomte.supplement {supplement}
             git config filter.lfs.smudge 'bash /etc/lfs smudge'; git config filter.lfs.clean 'bash /etc/lfs clean %f'"
        )
    });
    let modules = modules(mirror, commit)
        .await
        .map(|tree| format!("{NO_UPDATES}\n{MODULES_INDEX} git read-tree --reset -u {tree}"));
    [lfs, modules].map(Option::unwrap_or_default)
}

/// Shell that fails if a submodule's file has changed, since no patch could say so.
pub fn refuse_changes() -> String {
    format!(
        r#"if [ -f .git/modules.index ] && ! {MODULES_INDEX} git diff --name-only --exit-code; then
             echo "is in a submodule, which may not change. Undo that with: {MODULES_INDEX} git checkout-index -af"; exit 1
           fi"#
    )
}

fn of(mirror: &Git, commit: &str) -> Option<String> {
    std::fs::read_to_string(notes(mirror).join(commit)).ok().filter(|supplement| !supplement.is_empty())
}

fn notes(mirror: &Git) -> PathBuf {
    mirror.dir().join("supplements")
}
