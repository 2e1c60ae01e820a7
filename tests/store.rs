//! One suite for both databases.

use std::time::Duration;

use protocol::{
    Body, Budget, Delivery, Event, Fate, Heard, Kind, Listener, Notice, Outcome, Queue, Stage, Task, Time,
    Verdict,
};
use store::{Gathering, LeaseLost, Outgoing, Overlap, Spent, Store, Usage};

const NOW: Time = Time(1000);

struct Opened {
    store: Store,
    url: String,
    _dir: tempfile::TempDir,
}

async fn open(database: Option<String>) -> Opened {
    let dir = tempfile::tempdir().unwrap();
    let url = database.unwrap_or_else(|| format!("sqlite://{}/tomte.db?mode=rwc", dir.path().display()));
    Opened { store: Store::open(&url).await.unwrap(), url, _dir: dir }
}

fn event(id: &str, thread: &str) -> Event {
    Event { id: id.into(), place: thread.into(), thread: thread.into(), posted: true, ..Event::default() }
}

async fn queued_task(store: &Store) -> Task {
    let task =
        Task::new("title", policies::mandate::for_request(&event("a", "t"), "repo", Budget::default()), NOW);
    let mut tx = store.begin().await.unwrap();
    tx.insert_task(&task).await.unwrap();
    tx.commit().await.unwrap();
    task
}

async fn outbox(db: &mut store::Db) -> Vec<Queue> {
    db.unpublished(100).await.unwrap().iter().map(|(_, work)| work.queue).collect()
}

fn ids(events: Vec<Heard>) -> Vec<String> {
    events.into_iter().map(|heard| heard.event.id).collect()
}

crate::on_both_databases! {
    async fn an_event_is_stored_and_queued_once_or_not_at_all(database) {
        let Opened { store, .. } = &open(database).await;
        let (a, b) = (event("a", "t"), event("b", "t"));
        let rows = [&a, &a, &b].map(|event| (event, Fate::at(Stage::Router)));
        store.begin().await.unwrap().insert_events(&rows, NOW).await.unwrap();

        let mut tx = store.begin().await.unwrap();
        assert_eq!(outbox(&mut tx).await, [], "what is not committed is not queued");
        let new = |seqs: Vec<Option<i64>>| seqs.iter().map(Option::is_some).collect::<Vec<_>>();
        assert_eq!(new(tx.insert_events(&rows, NOW).await.unwrap()), [true, false, true]);
        assert_eq!(new(tx.insert_events(&rows, NOW).await.unwrap()), [false; 3]);
        assert_eq!(outbox(&mut tx).await, [Queue::Route]);
        assert_eq!(tx.event("web:b").await.unwrap().unwrap().event, b);
    }

    async fn events_gather_by_place_and_move_on_once(database) {
        let Opened { store, .. } = &open(database).await;
        let mut tx = store.begin().await.unwrap();
        let events = [event("a", "z"), event("b", "y"), Event { reply_to: Some("a".into()), ..event("c", "z") }];
        tx.insert_events(&events.each_ref().map(|event| (event, Fate::default())), NOW).await.unwrap();
        let [a, c] = &tx.to_filter("web:z", 10).await.unwrap()[..] else { panic!("not two events") };
        let due_at = tx.postpone(a, Time(0), NOW).await.unwrap();
        let gathering = |place: &str, full, due_at| Gathering { place: place.into(), full, since: NOW, due_at };
        assert_eq!(tx.gatherings(2).await.unwrap(), [gathering("web:z", true, due_at), gathering("web:y", false, Time(0))]);
        assert_eq!(ids(tx.unclaimed(&a.event.anchor(), 5).await.unwrap()), ["c"]);

        let matched = Fate { report: Some(a.seq), ..Fate::at(Stage::Router) };
        assert!(tx.decide(a, &matched, NOW).await.unwrap() && tx.decide(c, &matched, NOW).await.unwrap());
        assert!(!tx.decide(a, &Fate::done(Verdict::Ignored, "late"), NOW).await.unwrap());
        let report = tx.next_in_lane("web:z", Queue::Route).await.unwrap();
        assert_eq!(ids(report.clone()), ["a", "c"]);
        tx.decide(&report[0], &Fate::done(Verdict::Refused, "a\0b"), NOW).await.unwrap();
        assert_eq!(ids(tx.before(c, 5).await.unwrap()), ["a"]);
    }

    async fn of_many_claims_exactly_one_wins(database) {
        let opened = open(database).await;
        let task = queued_task(&opened.store).await;
        let mut claims = tokio::task::JoinSet::new();
        for _ in 0..4 {
            let (store, id) = (Store::open(&opened.url).await.unwrap(), task.id.clone());
            claims.spawn(async move {
                let mut tx = store.begin().await.unwrap();
                let claimed = tx.claim(&id, NOW).await.unwrap();
                tx.commit().await.unwrap();
                claimed
            });
        }
        assert_eq!(claims.join_all().await.into_iter().flatten().map(|task| task.epoch).collect::<Vec<_>>(), [1]);
    }

    async fn a_replaced_or_stopped_worker_cannot_write(database) {
        let Opened { store, .. } = &open(database).await;
        let id = queued_task(store).await.id;
        let mut tx = store.begin().await.unwrap();
        let old = tx.claim(&id, NOW).await.unwrap().unwrap().lease();
        tx.append_step(&old, 0, &"a\0b", true, NOW).await.unwrap();
        tx.release(&old, true, NOW).await.unwrap();
        let new = tx.claim(&id, NOW).await.unwrap().unwrap();
        assert_eq!((new.interruptions, tx.leases().await.unwrap()), (1, vec![new.lease()]));

        assert!(tx.append_step(&old, 1, &"late", true, NOW).await.unwrap_err().is::<LeaseLost>());
        assert!(tx.wait(&old, NOW, NOW).await.unwrap_err().is::<LeaseLost>());
        assert!(tx.stop(&id, "enough", NOW).await.unwrap() && !tx.stop(&id, "again", NOW).await.unwrap());
        assert!(tx.append_step(&new.lease(), 1, &"late", true, NOW).await.unwrap_err().is::<LeaseLost>());
        assert_eq!(tx.steps::<String>(&id).await.unwrap(), ["a\0b"]);
        tx.conclude(&id, Outcome::Proved, "why", Some("link")).await.unwrap();
        assert_eq!(tx.tasks_since(NOW).await.unwrap()[0].result.as_deref(), Some("link"));
    }

    async fn a_waiting_task_is_woken_by_a_message_or_its_deadline(database) {
        let Opened { store, .. } = &open(database).await;
        let id = queued_task(store).await.id;
        let mut tx = store.begin().await.unwrap();
        let (lease, deadline) = (tx.claim(&id, NOW).await.unwrap().unwrap().lease(), NOW + Duration::from_secs(9));
        tx.wait(&lease, deadline, NOW).await.unwrap();
        assert_eq!((tx.overdue(NOW).await.unwrap(), tx.overdue(deadline).await.unwrap()), (vec![], vec![id.clone()]));

        let answer = event("a", "t");
        tx.insert_events(&[(&answer, Fate { task: Some(id.clone()), ..Fate::at(Stage::Worker) })], NOW).await.unwrap();
        assert_eq!((tx.queued().await.unwrap(), ids(tx.unread(&id).await.unwrap())), (1, vec!["a".to_owned()]));
        assert_eq!(tx.subscribers(&[answer.anchor(), "other".into()]).await.unwrap().into_keys().collect::<Vec<_>>(), [answer.anchor()]);
    }

    async fn the_outbox_keeps_work_until_it_is_done(database) {
        let Opened { store, .. } = &open(database).await;
        queued_task(store).await;
        let mut tx = store.begin().await.unwrap();
        let (_, work) = tx.unpublished(1).await.unwrap().remove(0);
        tx.mark_published(&[work.id]).await.unwrap();
        assert_eq!(outbox(&mut tx).await, []);
        tx.republish_all().await.unwrap();
        assert_eq!((outbox(&mut tx).await, tx.is_undone(&work).await.unwrap()), (vec![Queue::Run], true));
        tx.mark_done(&[work.id]).await.unwrap();
        tx.enqueue(Queue::Send, "later", NOW).await.unwrap();
        assert!(!tx.is_undone(&work).await.unwrap(), "ids are never reused");
    }

    async fn a_notice_is_stored_once_and_tried_by_one_sender(database) {
        let Opened { store, .. } = &open(database).await;
        let to = Listener::of(&Heard { event: event("a", "t"), ..Heard::default() });
        let notice = Notice::new("reply", None, &to, Kind::Answer, Body::text("hi"));
        let mut tx = store.begin().await.unwrap();
        for _ in 0..2 {
            tx.insert_notice(&notice, Delivery::Pending, NOW).await.unwrap();
        }
        let [read] = &tx.notices_in("web:t", Delivery::Pending, 0, 10).await.unwrap()[..] else { panic!("not one notice") };
        let trying = Outgoing { attempts: 1, ..read.clone() };
        assert!(tx.update_notice(read, &trying, NOW).await.unwrap() && !tx.update_notice(read, &trying, NOW).await.unwrap());
    }

    async fn tasks_that_touch_one_file_are_told_of_each_other_once(database) {
        let Opened { store, .. } = &open(database).await;
        let [a, b, c] = [queued_task(store).await, queued_task(store).await, queued_task(store).await];
        let mut tx = store.begin().await.unwrap();
        let (queued, paths) = (outbox(&mut tx).await, ["cart.py".to_owned(), "tax.py".to_owned()]);
        assert_eq!(tx.touch(&a.id, "acme/shop", &paths).await.unwrap(), []);
        assert_eq!(tx.touch(&c.id, "acme/web", &paths).await.unwrap(), []);
        let overlap = Overlap { other: a.clone(), paths: paths[..1].to_vec() };
        assert_eq!(tx.touch(&b.id, "Acme/Shop", &paths[..1]).await.unwrap(), [overlap]);
        assert_eq!((tx.touch(&b.id, "acme/shop", &paths).await.unwrap(), outbox(&mut tx).await), (vec![], queued));
        tx.stop(&b.id, "enough", NOW).await.unwrap();
        assert_eq!(tx.touch(&a.id, "acme/shop", &paths).await.unwrap(), []);

        let mut public = a.clone();
        public.mandate.audience = protocol::Audience::Public;
        assert!(policies::phrases::overlap(&b, &public, &paths).starts_with(&format!("Task {} also changes cart.py, tax.py.", a.id)));
        assert!(policies::phrases::overlap(&public, &b, &paths).starts_with("Other work also changes"));
    }

    async fn usage_adds_up(database) {
        let Opened { store, .. } = &open(database).await;
        let id = queued_task(store).await.id;
        let mut tx = store.begin().await.unwrap();
        assert_eq!(tx.spent_by(&id).await.unwrap(), Spent::default());
        for task in [Some(id.clone()), None] {
            tx.record_usage(&Usage { task, input: 3 << 30, cached: 2, output: 1, ..Usage::default() }, NOW).await.unwrap();
        }
        assert_eq!(tx.spent_by(&id).await.unwrap(), Spent { calls: 1, input: 3 << 30, cached: 2, output: 1, unpriced_calls: 1, ..Spent::default() });
        assert_eq!(tx.spending(NOW, NOW).await.unwrap()[0].spent, Spent { calls: 2, input: 6 << 30, cached: 4, output: 2, unpriced_calls: 2, ..Spent::default() });
    }

    async fn a_newer_database_is_refused(database) {
        let Opened { url, .. } = &open(database).await;
        let newer = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
                     SELECT 9999, description, success, checksum, 0 FROM _sqlx_migrations WHERE version = 1";
        sqlx::query(newer).execute(&sqlx::AnyPool::connect(url).await.unwrap()).await.unwrap();
        assert!(Store::open(url).await.err().unwrap().to_string().contains("newer Tomte"));
    }
}
