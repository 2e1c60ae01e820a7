//! CalDAV, against Radicale.

use crate::calendar::{NOW, ics};
use crate::support::model::{Model, Role, no_match};
use crate::support::repo::write;
use crate::support::tomte::Tomte;
use crate::support::{Process, column, eventually, free_port, http, unprivileged};

const PASSWORD: &str = "long-enough-password";
const STANDUP: &str =
    "UID:standup|SUMMARY:Standup|DTSTART;TZID=Europe/Berlin:20290101T090000|DURATION:PT15M|RRULE:FREQ=WEEKLY";

struct Radicale {
    url: String,
    _server: Process,
    _dir: tempfile::TempDir,
}

impl Radicale {
    async fn start() -> Self {
        let (dir, port) = (tempfile::tempdir().unwrap(), free_port());
        let at = dir.path().display();
        write(&dir.path().join("users"), &format!("ana:{PASSWORD}\n"));
        let config = format!(
            "[server]\nhosts = 127.0.0.1:{port}\n[storage]\nfilesystem_folder = {at}/collections\n[logging]\nlevel = error\n\
             [rights]\ntype = owner_only\n\
             [auth]\ntype = htpasswd\nhtpasswd_filename = {at}/users\nhtpasswd_encryption = plain\ndelay = 0\n"
        );
        write(&dir.path().join("config"), &config);
        let server =
            Process(unprivileged("radicale", dir.path()).args(["--config", "config"]).spawn().unwrap());
        eventually("Radicale", async || tokio::net::TcpStream::connect(("127.0.0.1", port)).await.ok()).await;
        Self { url: format!("http://127.0.0.1:{port}"), _server: server, _dir: dir }
    }

    async fn send(&self, method: &str, path: &str, body: String) {
        let request = http().request(method.parse().unwrap(), format!("{}/ana/{path}", self.url));
        request
            .basic_auth("ana", Some(PASSWORD))
            .body(body)
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap();
    }

    fn calendar(&self, name: &str, path: &str, password: &str) -> String {
        format!(
            "[[calendars]]\nname = '{name}'\nurl = '{}{path}'\nuser = 'ana'\npassword_env = '{password}'\ninterval = '1s'\n",
            self.url
        )
    }
}

#[tokio::test]
async fn collections_are_found_from_any_address_and_their_changes_are_heard() {
    let (model, radicale) = (Model::start().await, Radicale::start().await);
    model.always(Role::Filter, no_match());
    for collection in ["work/", "trips/"] {
        radicale.send("MKCALENDAR", collection, String::new()).await;
    }
    radicale.send("PUT", "work/standup.ics", ics(&[STANDUP])).await;
    radicale
        .send("PUT", "trips/fair.ics", ics(&["UID:fair|SUMMARY:R&D <展会>|DTSTART;VALUE=DATE:20310305"]))
        .await;
    let mut tomte = Tomte::new(&model.url);
    let calendars = [("one", "/ana/work/"), ("principal", "/ana"), ("server", "")];
    tomte.set(&calendars.map(|(name, path)| radicale.calendar(name, path, "RIGHT")).concat());
    tomte.env("RIGHT", PASSWORD).set_clock(NOW).start().await;
    assert_eq!(tomte.week().await, ["Standup", "Standup", "Standup", "R&D <展会>", "R&D <展会>"]);

    let moved = "UID:standup|SUMMARY:Standup|RECURRENCE-ID;TZID=Europe/Berlin:20310331T090000|SEQUENCE:1|\
                 DTSTART;TZID=Europe/Berlin:20310331T110000|DURATION:PT15M";
    radicale.send("PUT", "work/standup.ics", ics(&[STANDUP, moved])).await;
    tomte.calendar_events(3).await;
    radicale.send("DELETE", "trips/fair.ics", String::new()).await;
    tomte.calendar_events(5).await;
    radicale.send("PUT", "trips/visit.ics", ics(&["UID:visit|SUMMARY:Visit|DTSTART:20310306T100000Z"])).await;

    let moved = "Moved meeting: Standup\nWhen: Mon 2031-03-31 09:00 to 09:15 UTC\nWas: Mon 2031-03-31 07:00 to 07:15 UTC";
    let cancelled = "Cancelled meeting: R&D <展会>\nWhen: Wed 2031-03-05, all day";
    let new = "New meeting: Visit\nWhen: Thu 2031-03-06 10:00 to 10:00 UTC";
    assert_eq!(
        column(&tomte.calendar_events(7).await, "text"),
        [moved, moved, moved, cancelled, cancelled, new, new]
    );
}

#[tokio::test]
async fn a_wrong_password_and_a_mistyped_collection_fail_plainly() {
    let (model, radicale) = (Model::start().await, Radicale::start().await);
    radicale.send("MKCALENDAR", "work/", String::new()).await;
    let mut tomte = Tomte::new(&model.url);
    tomte.set(
        &(radicale.calendar("locked", "/ana/work/", "WRONG")
            + &radicale.calendar("typo", "/ana/wrok/", "RIGHT")),
    );
    tomte.env("RIGHT", PASSWORD).env("WRONG", "another-password").start().await;
    tomte.calendars_are("\"locked\":\"the server answers 401").await;
    tomte.calendars_are("\"typo\":\"the server answers 404").await;
}
