//! An answer with a file.

use anyhow::Result;
use policies::gate;
use protocol::secrets::mask;
use protocol::workspace::Action;
use protocol::{Blob, Enclosure, Failure, Report};

use super::{Done, in_checkout};
use crate::agent::Agent;

const LARGEST: usize = 256 << 10;
const ENCODED: &str = "/tmp/.tomte.report";
/// Of base64's lines, as many as one read gives whole.
const PAGE: usize = 300;

impl Agent<'_> {
    pub(super) async fn report(&mut self, text: String, path: &str) -> Result<Done> {
        let report = Report::new(path, mask(&self.text_of(path).await?).into_owned());
        let whole = format!("{text}\n\n{}", report.text);
        let action = gate::Action { tool: gate::ANSWER, text: &whole, paths: &[in_checkout(path)] };
        match self.gate(&action).await? {
            Some(stopped) => Ok(stopped),
            None => self.answer(text, Some(Enclosure::Report(report))).await,
        }
    }

    /// Through base64, since a read is made for a model: it cuts long lines and drops carriage returns.
    async fn text_of(&self, path: &str) -> Result<String> {
        let refused = |why: &str| Failure::Refused(format!("{path} {why}"));
        let quoted = format!("'{}'", path.replace('\'', r"'\''"));
        let encode = format!("[ -f {quoted} ] && head -c {} < {quoted} | base64 > {ENCODED}", LARGEST + 1);
        self.run_script(encode).await?.map_err(|_| refused("is not a file"))?;
        let mut encoded = String::new();
        for from_line in (1..).step_by(PAGE).take(LARGEST / (50 * PAGE)) {
            let read = Action::Read { path: ENCODED.to_owned(), from_line, lines: PAGE };
            let page = self.workspace().act(read).await?.0.text;
            encoded.extend(page.lines().filter(|line| !line.starts_with('[')));
            if !page.contains("[lines ") {
                break;
            }
        }
        let Blob(bytes) = Blob::from_base64(&encoded).map_err(|_| refused("cannot be read"))?;
        if bytes.len() > LARGEST {
            return Err(refused(&format!("is over {} KiB; shorten it", LARGEST >> 10)).into());
        }
        let text =
            String::from_utf8(bytes).ok().filter(|text| !text.contains('\0') && !text.trim().is_empty());
        Ok(text.ok_or_else(|| refused("is empty, or not UTF-8 text"))?)
    }
}
