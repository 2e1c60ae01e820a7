//! Gathers a commit's submodules and LFS files into one commit, so that no sandbox has to fetch them.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use git::{Entry, Git, Submodule};
use protocol::supplement::Supplement;
use protocol::{Audience, Failure, Time};
use url::Url;

use super::{Repos, places};
use crate::remote;

const DEEPEST: usize = 8;
/// In place of a submodule's files, it says why there are none.
const LEFT_OUT: &str = "LEFT-OUT.txt";

/// The repository, or one of its submodules.
struct Part {
    git: Git,
    url: Url,
    /// Its git folder, if it is on this machine.
    local: Option<PathBuf>,
    commit: String,
    /// Empty, or a path that ends in a slash.
    prefix: String,
    depth: usize,
}

struct Gathering<'a> {
    repos: &'a Repos,
    request: &'a Supplement,
    public: bool,
    mirror: Git,
    /// For `git update-index --index-info`.
    index: String,
}

impl Repos {
    pub async fn supplement(&self, request: &Supplement) -> Result<String, Failure> {
        let public = match self.host(&request.repo) {
            Some(github) => github.audience(&request.repo).await? == Audience::Public,
            None => false,
        };
        self.obtain(&request.repo, &request.commit).await?;
        let held = self.mirror(&request.repo).await?;
        // A runner's own configuration must not widen what is fetched with the team's credentials.
        let request = &Supplement { submodules_from: held.origin.submodules_from.clone(), ..request.clone() };
        let mirror = Git::at(held.git.dir());
        let gathering = Gathering { repos: self, request, public, mirror, index: String::new() };
        gathering.run(&held.origin.url).await.map_err(Failure::unavailable)
    }

    /// The token is for this one repository's address. With no `name`, nothing identifies Tomte.
    async fn reaching(&self, git: Git, url: &Url, name: Option<&str>) -> Result<Git> {
        let mut settings = vec![("http.followRedirects".to_owned(), "false".to_owned())];
        let host = self.github.as_ref().filter(|github| remote::takes_token(url.as_str(), &github.api_url));
        if let Some((github, name)) = host.zip(name)
            && !github.is_foreign(name).await
        {
            let header = github.git_authorization(name).await?;
            settings.push((format!("http.{url}.extraHeader"), header.expose().to_owned()));
        }
        // Whatever the repository's `.lfsconfig` says.
        let lfs = if url.scheme() == "ssh" { url.to_string() } else { format!("{url}/info/lfs") };
        settings.extend([("lfs.url".to_owned(), lfs), ("remote.origin.url".to_owned(), url.to_string())]);
        // The home folder may hold a `.netrc`.
        let git = if name.is_none() { git.with("HOME", "/nonexistent") } else { git };
        Ok(git.configured(&settings))
    }
}

impl Gathering<'_> {
    async fn run(mut self, address: &str) -> Result<String> {
        let url = places::parse(address).context("submodules and LFS need a path, SSH or HTTP url")?;
        let commit =
            self.mirror.commit_of(&self.request.commit).await.context("the mirror lacks that commit")?;
        let (git, local) = (self.mirror.clone(), git_folder(&url));
        let mut parts = vec![Part { git, url, local, commit, prefix: String::new(), depth: 0 }];
        while let Some(part) = parts.pop() {
            self.add_lfs_files(&part).await.context("cannot fetch the LFS files; see `leave_out`")?;
            let sections = part.git.submodules(&part.commit).await;
            for entry in part.git.entries(&part.commit).await? {
                let path = format!("{}{}", part.prefix, entry.path);
                if entry.is_submodule() {
                    let section = sections.iter().find(|section| section.path == entry.path);
                    let fetched = self.submodule(&part, &entry, section, &path).await;
                    match fetched
                        .with_context(|| format!("cannot fetch the submodule {path}; see `leave_out`"))?
                    {
                        Ok(submodule) => parts.push(submodule),
                        Err(why) => self.leave_out(&path, why).await?,
                    }
                } else if part.depth > 0 {
                    self.add(&entry.mode, &entry.object, &format!("modules/{path}"));
                }
            }
        }
        self.commit().await
    }

    /// The inner error is a reason to go on without it.
    async fn submodule(
        &self,
        parent: &Part,
        entry: &Entry,
        section: Option<&Submodule>,
        path: &str,
    ) -> Result<Result<Part, &'static str>> {
        ensure!(parent.depth < DEEPEST, "submodules are nested over {DEEPEST} deep");
        let Some(section) = section.filter(|section| !section.unwanted && self.is_wanted(path)) else {
            return Ok(Err("`leave_out` or .gitmodules says so"));
        };
        let located = match self.checked_out(parent, section, &entry.object).await {
            Some(url) => Ok(url),
            None => places::locate(&section.url, &parent.url, &self.request.submodules_from, self.public),
        };
        let url = match located {
            Ok(url) if self.public && self.is_private(&url).await? => return Ok(Err(places::NOT_PUBLIC)),
            Ok(url) => url,
            Err(why) => return Ok(Err(why)),
        };
        let git =
            Git::mirror(&self.repos.dir, &format!("{} {} {url}", self.request.repo, self.public)).await?;
        let (commit, local) = (entry.object.clone(), git_folder(&url));
        if git.commit_of(&commit).await.is_none() {
            let address = local.as_ref().map_or_else(|| url.to_string(), |path| path.display().to_string());
            let name = (!self.public).then(|| places::name(&url));
            self.repos
                .reaching(git.clone(), &url, name.as_deref())
                .await?
                .fetch_alone(&address, &commit)
                .await?;
        }
        let pack = self.mirror.dir().join("objects/pack/pack");
        let args = ["pack-objects", "--quiet", "--revs", &pack.to_string_lossy()];
        git.pipe(&args, format!("{commit}^{{tree}}\n").as_bytes()).await?;
        Ok(Ok(Part { git, url, local, commit, prefix: format!("{path}/"), depth: parent.depth + 1 }))
    }

    /// A local checkout's own copy, which its owner chose to fetch.
    async fn checked_out(&self, parent: &Part, section: &Submodule, commit: &str) -> Option<Url> {
        let name = Path::new(&section.name);
        let stays_inside = name.components().all(|part| matches!(part, Component::Normal(_)));
        let folder =
            parent.local.as_ref().filter(|_| stays_inside && !self.public)?.join("modules").join(name);
        folder.join("HEAD").is_file().then_some(())?;
        Git::at(&folder).commit_of(commit).await?;
        Url::from_file_path(folder).ok()
    }

    async fn is_private(&self, url: &Url) -> Result<bool> {
        let host =
            self.repos.github.as_ref().filter(|github| remote::is_hosted_at(url.as_str(), &github.api_url));
        let Some(github) = host else { return Ok(false) };
        if github.is_foreign(&places::name(url)).await {
            return Ok(false);
        }
        match github.audience(&places::name(url)).await {
            Err(Failure::Refused(_)) => Ok(true),
            audience => Ok(audience? != Audience::Public),
        }
    }

    async fn add_lfs_files(&mut self, part: &Part) -> Result<()> {
        let mut files = part.git.lfs_files(&part.commit).await?;
        files.retain(|(path, _)| self.is_wanted(&format!("{}{path}", part.prefix)));
        let store = part.local.as_deref().unwrap_or(part.git.dir()).join("lfs/objects");
        let stored = |hash: &str| store.join(&hash[..2]).join(&hash[2..4]).join(hash);
        if part.local.is_none() && files.iter().any(|(_, hash)| !stored(hash).exists()) {
            self.fetch_lfs(part).await?;
        }
        let mut paths = String::new();
        for (path, hash) in &files {
            ensure!(stored(hash).is_file(), "{path} is not in {}", store.display());
            paths += &format!("{}\n", stored(hash).display());
        }
        let args = ["hash-object", "-w", "--no-filters", "--stdin-paths"];
        let objects = String::from_utf8(self.mirror.pipe(&args, paths.as_bytes()).await?)?;
        for ((_, hash), object) in files.iter().zip(objects.lines()) {
            self.add("100644", object, &format!("lfs/{hash}"));
        }
        Ok(())
    }

    async fn fetch_lfs(&self, part: &Part) -> Result<()> {
        let installed = part.git.run(&["lfs", "version"]).await;
        installed.context("git-lfs is not installed; on Debian or Ubuntu: sudo apt-get install git-lfs")?;
        let url =
            Url::parse(&format!("{}.git", part.url.as_str().trim_end_matches('/').trim_end_matches(".git")))?;
        let name = match part.depth {
            0 => Some(self.request.repo.clone()),
            _ => (!self.public).then(|| places::name(&url)),
        };
        let unwanted = self.request.leave_out.iter().filter_map(|path| path.strip_prefix(&part.prefix));
        let exclude =
            format!("--exclude={}", unwanted.map(|path| format!("/{path}")).collect::<Vec<_>>().join(","));
        let git = self.repos.reaching(part.git.clone(), &url, name.as_deref()).await?;
        git.run(&["lfs", "fetch", "--include=", &exclude, "origin", &part.commit]).await.map(drop)
    }

    async fn leave_out(&mut self, path: &str, why: &str) -> Result<()> {
        let note = format!("The submodule {path} was left out: {why}.\n");
        tracing::warn!(repo = self.request.repo, "{}", note.trim_end());
        let object =
            String::from_utf8(self.mirror.pipe(&["hash-object", "-w", "--stdin"], note.as_bytes()).await?)?;
        self.add("100644", object.trim_end(), &format!("modules/{path}/{LEFT_OUT}"));
        Ok(())
    }

    fn is_wanted(&self, path: &str) -> bool {
        !self.request.leave_out.iter().any(|unwanted| Path::new(path).starts_with(unwanted))
    }

    fn add(&mut self, mode: &str, object: &str, path: &str) {
        self.index += &format!("{mode} {object}\t{path}\0");
    }

    /// The same files always give the same commit, which a runner then has already.
    async fn commit(self) -> Result<String> {
        let git = self.mirror.clone().with("GIT_INDEX_FILE", self.mirror.dir().join("supplement.index"));
        std::fs::remove_file(self.mirror.dir().join("supplement.index.lock")).ok();
        git.run(&["read-tree", "--empty"]).await?;
        git.pipe(&["update-index", "-z", "--index-info"], self.index.as_bytes()).await?;
        git.commit(&git.run(&["write-tree"]).await?, &[], "Submodules and LFS files", Time(0)).await
    }
}

fn git_folder(url: &Url) -> Option<PathBuf> {
    let path = (url.scheme() == "file").then(|| url.to_file_path().ok())??;
    Some(if path.join(".git").is_dir() { path.join(".git") } else { path })
}
