//! Landlock's part: files, signals, other processes' memory, and TCP.

use std::path::PathBuf;

use anyhow::{Context, Result};
use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset,
    RulesetAttr, RulesetCreated, RulesetCreatedAttr, Scope,
};

use super::Plan;

/// The first that keeps signals in.
const OLDEST: ABI = ABI::V6;

/// The supervisor acts for the command, so it may write, signal and connect no further than the command.
pub fn confine_supervisor(plan: &Plan) -> Result<()> {
    let writing = AccessFs::from_write(OLDEST);
    allow(handling(writing)?.create()?, &plan.writable, writing)?.restrict_self()?;
    Ok(())
}

pub fn confine_command(plan: &Plan) -> Result<()> {
    let all = AccessFs::from_all(if covers_unix_sockets() { ABI::V9 } else { OLDEST });
    let mut ruleset = handling(all)?;
    if !plan.network {
        ruleset = ruleset.handle_access(AccessNet::from_all(OLDEST))?;
    }
    let rules = allow(ruleset.create()?, &plan.writable, all)?;
    let rules = allow(rules, &plan.readable, AccessFs::from_read(OLDEST))?;
    allow(rules, &plan.listable, AccessFs::ReadDir.into())?.restrict_self()?;
    Ok(())
}

pub fn covers_unix_sockets() -> bool {
    strict().handle_access(AccessFs::ResolveUnix).is_ok()
}

fn strict() -> Ruleset {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement)
}

fn handling(access: BitFlags<AccessFs>) -> Result<Ruleset> {
    let scoped = strict().scope(Scope::from_all(OLDEST)).ok();
    let scoped =
        scoped.context("it needs Landlock ABI 6, from Linux 6.12, which is absent or forbidden here")?;
    Ok(scoped.handle_access(access)?)
}

fn allow(mut rules: RulesetCreated, paths: &[PathBuf], access: BitFlags<AccessFs>) -> Result<RulesetCreated> {
    for path in paths {
        let Ok(opened) = PathFd::new(path) else { continue };
        let access = if path.is_dir() { access } else { access & AccessFs::from_file(OLDEST) };
        rules = rules.add_rule(PathBeneath::new(opened, access))?;
    }
    Ok(rules)
}
