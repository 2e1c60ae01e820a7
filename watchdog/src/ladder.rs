//! What to do about a task that is alive and going nowhere, as a plain function of what was done before.

use protocol::{Intervention, Remedy};

const LADDER: [Remedy; 4] = [Remedy::Note, Remedy::Advice, Remedy::Restart, Remedy::Stop];
/// After this many steps with no finding, the last remedy has worked.
const RECOVERED: u64 = 60;
/// About how long trouble has lasted when it is first found.
const ONSET: u64 = 12;

/// The remedy for a finding at `step`, and the last step before this trouble began.
pub fn next(earlier: &[Intervention], step: u64) -> (Remedy, u64) {
    let (mut rung, mut first) = (0, step);
    for earlier in earlier.iter().rev().filter(|earlier| LADDER.contains(&earlier.remedy)) {
        if first.saturating_sub(earlier.step) > RECOVERED {
            break;
        }
        (rung, first) = (rung + 1, earlier.step);
    }
    (LADDER[rung.min(LADDER.len() - 1)], first.saturating_sub(ONSET))
}

#[cfg(test)]
mod tests {
    use protocol::Trouble;

    use super::*;

    fn check(steps: &[u64]) -> Vec<String> {
        let mut done = vec![Intervention {
            step: 1,
            trouble: Trouble::Dead,
            evidence: String::new(),
            remedy: Remedy::Resume,
        }];
        let climb = |&step: &u64| {
            let (remedy, good) = next(&done, step);
            done.push(Intervention { step, trouble: Trouble::Looping, evidence: String::new(), remedy });
            format!("{remedy} {good}")
        };
        steps.iter().map(climb).collect()
    }

    #[test]
    fn trouble_that_lasts_ends_in_a_stop() {
        assert_eq!(check(&[20, 30, 40, 50, 60]), ["note 8", "advice 8", "restart 8", "stop 8", "stop 8"]);
    }

    #[test]
    fn a_task_that_recovered_starts_afresh() {
        assert_eq!(check(&[20, 30, 100, 110]), ["note 8", "advice 8", "note 88", "advice 88"]);
    }
}
