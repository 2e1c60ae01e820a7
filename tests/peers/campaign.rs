//! The fault campaign is among the peers because it needs the machine to itself.

/// The fakes and the links have threads of their own, so that starting a process holds up none of them.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_cluster_under_faults_loses_nothing_and_doubles_nothing() {
    crate::campaign::run().await;
}
