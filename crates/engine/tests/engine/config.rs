use crate::harness::TestServer;

#[test]
fn config_set_changes_all_or_nothing() {
    let mut db = TestServer::new();
    db.run("CONFIG SET hz 20 maxmemory gb").fails("ERR CONFIG SET failed (possibly related to argument 'maxmemory')");
    db.run("CONFIG SET hz 20 databases 1").fails("ERR CONFIG SET failed");
    db.run("CONFIG SET dir /").fails("ERR CONFIG SET failed");
    db.run("CONFIG SET cluster-enabled yes").fails("ERR CONFIG SET failed");
    db.run("CONFIG GET hz").is("[hz, 10]");
    db.run("CONFIG SET hz 20 MAXMEMORY 1kb").is("OK");
    db.run("CONFIG GET hz maxmemor?").is("[hz, 20, maxmemory, 1024]");
}

#[test]
fn debug_is_off_unless_it_is_turned_on() {
    TestServer::with("enable-debug-command no").run("DEBUG SLEEP 0").fails("ERR DEBUG command not allowed");
}

/// Run with `UPDATE_DOCS=1` to rewrite them.
#[test]
fn the_reference_in_the_docs_is_current() {
    const MARK: &str = "<!-- The rest is generated: UPDATE_DOCS=1 cargo test -->\n";
    for (page, reference) in
        [("commands", ebb_engine::reference::commands()), ("configuration", ebb_engine::reference::directives())]
    {
        let path = format!("{}/../../docs/{page}.md", env!("CARGO_MANIFEST_DIR"));
        let text = std::fs::read_to_string(&path).unwrap();
        let current = [text.split_once(MARK).unwrap().0, MARK, &reference].concat();
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(&path, &current).unwrap();
        }
        assert!(std::fs::read_to_string(&path).unwrap() == current, "docs/{page}.md is out of date");
    }
}
