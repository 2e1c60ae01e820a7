use protocol::Time;
use sqlx::{AssertSqlSafe, raw_sql};

use crate::main_job::setting;
use crate::support::model::{Role, give_up, matches};

crate::on_both_databases! {
    async fn calls_from_before_there_were_totals_are_counted(database) {
        let (model, _repo, mut tomte) = setting().await;
        model.then(Role::Filter, [matches(1, "mean")]).then(Role::Worker, [give_up()]);
        tomte.database(database).start().await;
        tomte.overhear("the mean is off").await;
        tomte.settle().await;
        let (task, report) = (tomte.only_task().await, tomte.get("spending").await);
        let undo = "DROP TABLE daily_spending; DROP TABLE task_spending; ALTER TABLE usage DROP COLUMN cost;";
        let migration = include_str!("../../lib/store/migrations/0007_spending.sql");
        tomte.signal(rustix::process::Signal::TERM).await;
        raw_sql(AssertSqlSafe(format!("{undo}{migration}"))).execute(&mut tomte.connection().await).await.unwrap();
        tomte.start().await;
        assert_eq!((&tomte.only_task().await["usage"], tomte.get("spending").await), (&task["usage"], report));

        let store = store::Store::open(&tomte.store_url()).await.unwrap();
        let (mut db, tomorrow) = (store.read().await.unwrap(), store::midnight(Time::now()) + store::DAY);
        assert_eq!(db.spending(Time(tomorrow.0 - 1), Time(tomorrow.0 - 1)).await.unwrap().len(), 2);
        assert_eq!(db.spending(tomorrow, tomorrow).await.unwrap(), []);
    }
}
