use crate::harness::TestServer;

#[test]
fn a_script_may_use_undeclared_keys_and_its_select_stays_its_own() {
    let mut db = TestServer::new();
    db.run("EVAL \"redis.call('select', 1) for i = 1, 50 do redis.call('set', i, ARGV[1]) end\" 0 v").is_nil();
    db.run("DBSIZE").is(0);
    let sha = db.run("SCRIPT LOAD \"redis.call('select', 1) return redis.call('dbsize')\"").text();
    db.run(&format!("EVALSHA_RO {sha} 0")).is(50);
    db.run("SCRIPT FLUSH").is("OK");
    db.run(&format!("EVALSHA {sha} 0")).fails("NOSCRIPT");
}

#[test]
fn read_only_runs_refuse_writes() {
    let mut db = TestServer::new();
    db.run("EVAL_RO \"redis.call('set', 'k', 1)\" 0").fails("ERR Write commands are not allowed");
    db.run("EVAL \"redis.call('multi')\" 0").fails("ERR This Redis command is not allowed");
    db.run("FUNCTION LOAD \"#!lua name=lib\\nredis.register_function('f', function(keys) return redis.call('incr', keys[1]) end)\"").is("lib");
    db.run("FCALL_RO f 1 k").fails("ERR Can not execute a script with write flag");
    db.run("FCALL f 1 k").is(1);
}

#[test]
fn when_memory_is_full_a_script_may_not_start_to_write_but_may_finish() {
    let mut db = TestServer::new();
    db.run_all(["SET k v", "CONFIG SET maxmemory 1"].map(String::from));
    db.run("EVAL \"redis.call('set', 'a', 1)\" 0").fails("OOM");
    db.run("EVAL \"#!lua\\nreturn 1\" 0").fails("OOM");
    db.run("EVAL \"#!lua flags=allow-oom\\nreturn redis.call('set', 'a', 1)\" 0").is("OK");
    db.run("EVAL \"redis.call('del', 'k') return redis.call('set', 'b', 1)\" 0").is("OK");
}

#[test]
fn a_scripts_garbage_evicts_no_keys() {
    let mut db = TestServer::with("maxmemory 20mb, maxmemory-policy allkeys-lru");
    db.run("DEBUG POPULATE 15000 key 1000").is("OK");
    db.run("EVAL \"local t = {} for i = 1, 30000 do t[i] = string.rep('x', 1000) .. i end return #t\" 0").is(30_000);
    db.run("DBSIZE").is(15_000);
}
