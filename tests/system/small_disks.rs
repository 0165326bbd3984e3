//! A server on a real file system that is smaller than the log which it writes.

use std::path::Path;
use std::process::Command;

use hexrank_client::{Area, Outline, PutAreas};

use crate::Served;
use crate::counterparts::output_of;

/// It is unmounted when this is dropped.
pub struct SmallDisk(tempfile::TempDir);

impl SmallDisk {
    pub fn mount(size_mb: u32) -> Self {
        let folder = tempfile::tempdir().unwrap();
        output_of(
            Command::new("mount")
                .args(["-t", "tmpfs", "-o", &format!("size={size_mb}m"), "tmpfs"])
                .arg(folder.path()),
        );
        Self(folder)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(self.path()).status();
    }
}

#[tokio::test]
#[ignore = "needs root, to mount a small disk"]
async fn on_a_small_disk_the_server_takes_a_snapshot_before_its_log_fills_it() {
    let disk = SmallDisk::mount(96);
    let folder = tempfile::tempdir_in(disk.path()).unwrap();
    std::fs::write(folder.path().join("hexrank.toml"), "").unwrap();
    let server = Served::start_in(folder, "");
    let client = server.client().await.with_timeout(std::time::Duration::from_secs(60));
    let area = |number: u64| {
        let outline = Outline::Circle { lat: 0.0, lng: 0.0, radius_m: 1.0 };
        Area::builder().area_id(number).name("x".repeat(200)).outline(outline).build()
    };
    let load = PutAreas::builder().areas(Vec::from_iter((0..1000).map(area))).build();
    while server.metric("hexrank_log_bytes_total") < 200e6 {
        client.call(load.clone()).await.unwrap();
    }
    assert_eq!(server.get("/readyz").0, 200);
}
