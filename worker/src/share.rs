//! Where a task's work ends, and someone else's begins.

use anyhow::Result;
use protocol::Task;
use store::Store;

/// The last words of the task's brief.
pub async fn of(store: &Store, task: &Task) -> Result<String> {
    Ok(match store.read().await?.other_parts(&task.id).await? {
        Some(rest) => format!(
            "The message below asks for several things. Your part alone: {:?}. Leave the rest, which is taken care of: {rest}.\n",
            task.title
        ),
        // What is said in a task's own thread passes neither the filter nor the router.
        None if task.mandate.is_unprompted() => {
            "If a member says that a person is fixing this, give_up.\n".to_owned()
        }
        None => String::new(),
    })
}
