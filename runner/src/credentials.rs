//! Keeps what a setup was trusted with out of its result, which every later command can read.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use anyhow::{Context, Result, ensure};
use cap_std::fs::Dir;
use protocol::{Blob, Secret, secrets};
use regex::Regex;

use crate::Environment;
use crate::folder::{overwrite, walk};

/// A shorter value would be found where it is not.
const SHORTEST: usize = 8;

pub struct Credentials {
    searcher: AhoCorasick,
    /// While these live, they are masked in any text.
    held: Vec<Secret>,
}

impl Credentials {
    /// Reads the files anew, since their tokens may be replaced at any time.
    pub fn of(environment: &Environment) -> Result<Self> {
        let mut values = Vec::new();
        for (name, secret) in &environment.setup_env {
            ensure!(
                secret.expose().len() >= SHORTEST,
                "{name} in setup_env has under {SHORTEST} characters, too few to search a setup's result \
                 for; if it is no credential, put it in setup_vars"
            );
            values.extend(inside(secret.expose()));
            values.push(secret.expose().to_owned());
        }
        for file in environment.setup_files.values() {
            let content = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
            values.extend(inside(&String::from_utf8_lossy(&content)));
        }
        Ok(Self {
            searcher: AhoCorasick::new(values.iter().flat_map(|value| secrets::forms(value)))?,
            held: values.iter().map(|value| Secret::new(value)).collect(),
        })
    }

    pub fn are_in(&self, bytes: &[u8]) -> bool {
        self.searcher.is_match(bytes)
    }

    /// Overwrites them in every file under `path`. Sizes stay, so that a binary file can still be read.
    pub fn scrub(&self, path: &Path) -> Result<()> {
        if self.held.is_empty() {
            return Ok(());
        }
        let root = Dir::open_ambient_dir(path, cap_std::ambient_authority())?;
        walk(&root, |path, kind| {
            let link = kind.is_symlink().then(|| root.read_link_contents(path)).transpose()?;
            ensure!(
                !link
                    .as_deref()
                    .into_iter()
                    .chain([path])
                    .any(|name| self.are_in(name.as_os_str().as_bytes())),
                "one is in the name of a file or link in {}",
                path.parent().unwrap_or(path).display()
            );
            if kind.is_file() {
                self.scrub_file(&root, path).with_context(|| path.display().to_string())?;
            }
            Ok(())
        })
    }

    fn scrub_file(&self, root: &Dir, path: &Path) -> Result<()> {
        let found: Vec<_> = self.searcher.stream_find_iter(root.open(path)?).collect::<Result<_, _>>()?;
        overwrite(
            root,
            path,
            found.iter().map(|place| (place.start() as u64, vec![b'x'; place.len()])).collect(),
        )
    }
}

/// The credentials in a URL, or in a file such as `.npmrc`, `pip.conf`, `.netrc` or `settings.xml`.
fn inside(text: &str) -> Vec<String> {
    static PLACES: LazyLock<[Regex; 5]> = LazyLock::new(|| {
        [
            r"://[^/\s:@]*:([^/\s@]+)@",
            // A shorter one is a user's name.
            r"://([^/\s:@]{20,}):?@",
            r#"(?i)(?:token|password|passphrase|secret|auth|authident|key)["']?[ \t]*[=:>][ \t]*["']?(?:(?:bearer|basic) )?([^\s"'<]+)"#,
            r#"(?m)^[^#;\n]*\bpassword[ \t]+"?([^\s="][^\s"]*)"#,
            r"(?m)^([A-Za-z0-9+/=]{40,})\r?$",
        ]
        .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
    });
    let values = PLACES.iter().flat_map(|place| place.captures_iter(text)).map(|found| found[1].to_owned());
    // npm keeps `user:password` in base64.
    let with_decoded = |value: String| {
        let decoded = Blob::from_base64(&value).ok().and_then(|blob| String::from_utf8(blob.0).ok());
        let password = decoded.map(|pair| pair.split_once(':').map_or(&*pair, |(_, rest)| rest).to_owned());
        [Some(value), password]
    };
    let is_credential = |value: &String| value.len() >= SHORTEST && !value.starts_with("${");
    values.flat_map(with_decoded).flatten().filter(is_credential).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn credentials_are_found_in_the_usual_files() {
        for file in [
            "registry=https://npm.example/\r\n//npm.example/:_authToken=s3cret-value\r\nalways-auth=true\r\n",
            "[global]\nindex-url = https://build:s3cret-value@pypi.example/simple\n",
            "machine pypi.example login build password s3cret-value",
            "[registries.own]\ntoken = \"Bearer s3cret-value\"\n",
            "<server><password>s3cret-value</password></server>",
        ] {
            assert_eq!(inside(file), ["s3cret-value"], "{file}");
        }
        assert_eq!(inside("_auth=YTpzM2NyZXQtdmFsdWU=")[1], "s3cret-value");
        for harmless in ["_authToken=${NPM_TOKEN}", "# no password anywhere", "https://buildbot@host/"] {
            assert_eq!(inside(harmless), [""; 0]);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 32, ..Default::default() })]

        #[test]
        fn none_is_left_wherever_it_lies(token in "[!-~]{12,40}", user in "[a-z]{0,5}", gap in 65_480usize..65_540) {
            let setup_env = [("TOKEN".to_owned(), Secret::new(&token))].into();
            let credentials = Credentials::of(&Environment { setup_env, ..Default::default() }).unwrap();
            let (dir, basic) = (tempfile::tempdir().unwrap(), Blob::from(format!("{user}:{token}")).base64());
            let before = format!("{}{token} {basic}\n", "\0".repeat(gap));
            std::fs::write(dir.path().join("cache"), &before).unwrap();
            credentials.scrub(dir.path()).unwrap();
            let after = std::fs::read_to_string(dir.path().join("cache")).unwrap();
            prop_assert!(after.len() == before.len() && !after.contains(&token) && !after.contains(&basic));
        }
    }
}
