//! From a link that someone copied out of the browser to the event that it shows.

use url::Url;

/// The id of the event for an issue, a pull request, or a comment or review in one.
pub fn event_id(link: &str) -> Option<String> {
    const POSTS: [(&str, &str); 3] =
        [("issuecomment-", "comment"), ("discussion_r", "line-comment"), ("pullrequestreview-", "review")];
    let url = Url::parse(link).ok()?;
    let segments: Vec<&str> = url.path_segments()?.collect();
    let thread = segments.windows(4).find_map(|window| match window {
        [owner, repo, "issues" | "pull" | "pulls", number] => {
            Some(format!("{owner}/{repo}#{}", number.parse::<u64>().ok()?))
        }
        _ => None,
    })?;
    let post = POSTS.iter().find_map(|(mark, kind)| Some((kind, url.fragment()?.strip_prefix(mark)?)));
    Some(post.map_or_else(|| format!("{thread}:opened"), |(kind, id)| format!("{kind}-{id}:created")))
}
