//! Every credential here is put together at run time, so that no scanner finds one in this file.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::text::{clip, one_line};
use crate::{Secret, digest};

fn noise(length: usize) -> String {
    let bytes = (0..=length / 16).flat_map(|n| hex::decode(digest(format!("{length} {n}"))).unwrap());
    BASE64_STANDARD.encode(bytes.collect::<Vec<_>>()).replace(['+', '/'], "")[..length].to_owned()
}

/// `§` stands for the credential. It is masked inside a JSON string too, as prompts hold it.
fn check(frame: &str, secret: &str) {
    for frame in [frame.to_owned(), format!("{:?}", format!("see\n{frame}\nthanks"))] {
        assert_eq!(mask(&frame.replace('§', secret)), frame.replace('§', MARKER), "{secret}");
    }
}

#[test]
fn well_known_tokens_are_masked_wherever_they_stand() {
    let prefixes = [
        ("ghp_", 36),
        ("ghs_", 36),
        ("github_pat_", 82),
        ("glpat-", 20),
        ("sk-ant-api03-", 90),
        ("xoxb-", 40),
    ];
    let mut tokens: Vec<_> = prefixes.iter().map(|(prefix, n)| format!("{prefix}{}", noise(*n))).collect();
    tokens.extend([
        format!("sk-{}", digest("a")),
        format!("AIza{}", noise(35)),
        format!("AKIA{}", noise(16).to_uppercase()),
        format!("eyJ{}.eyJ{}.{}", noise(20), noise(40), noise(43)),
    ]);
    for token in tokens {
        ["§", "用这个§试试", "x=\"§\";", "?q=a%20§&b"].iter().for_each(|frame| check(frame, &token));
    }
}

#[test]
fn values_are_masked_by_what_they_are_called() {
    let password = format!("Winter{}!", 2031);
    for frame in [
        "password = \"§\"",
        "{'db_password': '§'}",
        "DB_PASS=§",
        "the password is §.",
        "mysql --password § -h db",
        "数据库密码：§，别外传",
        "密码是§",
        "postgres://app:§@db/shop",
        "redis://:§@cache",
    ] {
        check(frame, &password);
    }
    for frame in
        ["api_key: §", "AWS_SECRET_ACCESS_KEY=§", "-H 'Authorization: Bearer §'", "/x?token=§&page=2"]
    {
        check(frame, &noise(40));
        check(frame, &digest("b"));
    }
    check("Authorization: Basic §", &BASE64_STANDARD.encode(format!("app:{password}")));
    check("密码：§", &(7 * 123_457).to_string());
}

#[test]
fn nearly_every_random_key_is_taken_for_one() {
    let pool = noise(32_000);
    for (length, small) in [(20, false), (32, false), (32, true), (200, false)] {
        let keys = (0..1000).map(|n| &pool[n * 30..][..length]);
        let lines =
            keys.map(|key| format!("api_key={}", if small { key.to_lowercase() } else { key.to_owned() }));
        let missed = lines.filter(|line| mask(line) != format!("api_key={MARKER}")).count();
        assert!(missed <= 50, "{missed} of 1000 keys of {length} characters");
    }
}

#[test]
fn code_hashes_and_placeholders_pass_untouched() {
    let ordinary = format!(
        r#"password = request.form["password"]
        password = password2; password=self.db1_password; pwd = os.getcwd(); PWD=/home/user1/src
        password: Option<Base64String>, token: Ed25519SigningKeyPair, secret = derive_key_sha256(seed)
        token = "IDENTIFIER"; token = getNextTokenFromTheStream; api_key = "your-api-key-here"
        password = "${{DB_PASSWORD}}"; password: "{{{{ vault_pw1 }}}}"; password = "password123"
        password: "At least 8 characters"; the password is incorrect; 密码：不能为空; 密码是 password
        Authorization: Bearer $TOKEN; "Authorization": f"Bearer {{token}}"; a bearer instrument
        https://user:password@host/ postgres://postgres:postgres@db http://[::1]:8080/@me ssh://git@host:22/a
        checksum = "{0}{0}"; commit {0}; token = "123e4567-e89b-42d3-a456-426614174000"
        "@inquirer/password": "^4.0.10-beta.1", "integrity": "sha512-{1}=="
        task-{0} sk-learn-compatible-estimators ghp_{2}
        if line == "-----BEGIN RSA PRIVATE {3}-----": pass"#,
        digest("c"),
        noise(86),
        "x".repeat(36),
        "KEY",
    );
    for line in ordinary.lines() {
        assert!(matches!(mask(line), Cow::Borrowed(_)), "{}", mask(line));
    }
}

#[test]
fn a_private_key_is_masked_whole_or_in_part_and_a_certificate_is_not() {
    let body = [noise(64), noise(65), noise(12)];
    let armour = |edge: &str, kind: &str| format!("-----{edge} {kind}-----");
    let (begin, end) = (armour("BEGIN", "EC PRIVATE KEY"), armour("END", "EC PRIVATE KEY"));
    for gap in ["\n", "\r\n", "\\n", "\\n\"\n    \""] {
        check(&format!("{begin}{gap}§{gap}{end}"), &body.join(gap));
        check(&format!("{begin}{gap}§"), &body[..2].join(gap));
        check(&format!("§{gap}{end}"), &body[1..].join(gap));
    }
    let public = [armour("BEGIN", "CERTIFICATE"), body.join("\n"), armour("END", "CERTIFICATE")].join("\n");
    check(&format!("{public}\n{begin}\n§\n{end}\n{public}"), &body.join("\n"));
}

#[test]
fn what_tomte_holds_is_masked_in_any_encoding_unless_it_is_an_ordinary_word() {
    let held = ["open? sesame/门", "ollama", "postgres"].map(Secret::new);
    check("a § b", held[0].expose());
    check("?k=§&", "open%3F%20sesame%2F%E9%97%A8");
    for user in ["", "a:", "abc:"] {
        for engine in [BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD] {
            let encoded = engine.encode(format!("{user}{}\n", held[0].expose()));
            assert!(mask(&encoded).replace(MARKER, "").len() <= 10, "{}", mask(&encoded));
        }
    }
    assert_eq!(mask("ollama and postgres"), "ollama and postgres");
}

#[test]
fn shortening_never_leaves_half_a_token() {
    let text = format!("{0} ghp_{1} {0}", "word ".repeat(4), noise(36));
    for most in 1..2 * text.len() {
        for short in [clip(&text, most).into_owned(), one_line(&text, most)] {
            let short = mask(&short);
            assert!(!short.contains("ghp_") && !short.contains(&noise(36)[30..]), "{short}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn masking_twice_changes_nothing(
        text in "(password|token|密码|Bearer |gh[p]_|://|[=:：\"@ \n\\\\两-]|[a-zA-Z0-9]{9}|[a-zA-Z0-9]{44}|-----(BEGIN|END) PRIVATE KE[Y]-----){0,30}"
    ) {
        let once = mask(&text);
        prop_assert_eq!(mask(&once), &*once);
    }
}
