//! A simulated clock, from libfaketime. Only the time of day moves; timeouts and sleeps stay real.

use super::repo::write;
use super::tomte::Tomte;

impl Tomte {
    /// Sets its clock, which runs on from there. Call it once before the start, and then at any time.
    pub fn set_clock(&mut self, time: &str) -> &mut Self {
        let ahead = time.parse::<jiff::Timestamp>().unwrap().as_second() - jiff::Timestamp::now().as_second();
        let (file, draft) = (self.dir.join("clock"), self.dir.join("clock.new"));
        write(&draft, &format!("{ahead:+}\n"));
        std::fs::rename(draft, &file).unwrap();
        if self.env.iter().any(|(name, _)| name == "LD_PRELOAD") {
            return self;
        }
        let library = format!("/usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1", std::env::consts::ARCH);
        assert!(std::fs::exists(&library).unwrap(), "{library} is missing; run `make test`");
        self.env("LD_PRELOAD", &library)
            .env("FAKETIME_TIMESTAMP_FILE", file.to_str().unwrap())
            .env("FAKETIME_NO_CACHE", "1")
            .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
            .env("FAKETIME_FORCE_MONOTONIC_FIX", "0")
            .env("NO_FAKE_STAT", "1")
    }
}
