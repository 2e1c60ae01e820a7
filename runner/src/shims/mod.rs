//! Stand-ins for test runners, which make them report every test.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

const PROGRAMS: [&str; 11] =
    ["with", "cargo", "go", "gradle", "java", "mvn", "node", "pnpm", "python", "python3", "pytest"];
const FILES: [(&str, &str); 7] = [
    ("site/sitecustomize.py", include_str!("sitecustomize.py")),
    ("init.gradle", include_str!("init.gradle")),
    ("js/preload.cjs", include_str!("js/preload.cjs")),
    ("js/report.cjs", include_str!("js/report.cjs")),
    ("js/jest.cjs", include_str!("js/jest.cjs")),
    ("js/node.cjs", include_str!("js/node.cjs")),
    ("js/vitest.mjs", include_str!("js/vitest.mjs")),
];

pub fn write(dir: &Path) -> Result<PathBuf> {
    for folder in ["site", "js"] {
        std::fs::create_dir_all(dir.join(folder))?;
    }
    for (name, content) in FILES {
        std::fs::write(dir.join(name), content)?;
    }
    for name in PROGRAMS {
        std::fs::write(dir.join(name), include_str!("shim.sh"))?;
        std::fs::set_permissions(dir.join(name), std::fs::Permissions::from_mode(0o755))?;
    }
    Ok(dir.to_owned())
}
