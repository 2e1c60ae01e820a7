//! Stand-ins for test runners, which make them report every test.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

pub fn write(dir: &Path) -> Result<PathBuf> {
    std::fs::create_dir_all(dir.join("site"))?;
    std::fs::write(dir.join("site/sitecustomize.py"), include_str!("sitecustomize.py"))?;
    for name in ["with", "cargo", "go", "node", "python", "python3", "pytest"] {
        std::fs::write(dir.join(name), include_str!("shim.sh"))?;
        std::fs::set_permissions(dir.join(name), std::fs::Permissions::from_mode(0o755))?;
    }
    Ok(dir.to_owned())
}
