use crate::harness::TestServer;

fn cities() -> TestServer {
    let mut db = TestServer::new();
    db.run("GEOADD g 2.3522 48.8566 Paris -0.1276 51.5072 London 13.405 52.52 Berlin").is(3);
    db
}

#[test]
fn positions_and_distances_have_the_digits_that_redis_gives() {
    let mut db = cities();
    db.run("ZSCORE g Paris").is("3663832779122514");
    db.run("GEOPOS g Paris Rome").is("[[2.35219806432724, 48.8565995303493], nil]");
    db.run("GEOHASH g London Rome").is("[gcpvj0e54w0, nil]");
    db.run("GEODIST g Paris London km").is("343.6268");
    db.run("GEODIST g Paris Rome").is_nil();
}

#[test]
fn one_bad_position_adds_nothing() {
    let mut db = cities();
    db.run("GEOADD g 0 0 Null 0 86 Pole").fails("ERR invalid longitude,latitude pair 0.000000,86");
    db.run("GEOADD g XX CH 0 0 Null 2 48 Paris").is(1);
    db.run("ZCARD g").is(3);
}

#[test]
fn a_search_finds_what_is_in_its_circle_or_box() {
    let mut db = cities();
    db.run("GEOSEARCH g FROMMEMBER Paris BYRADIUS 400 km DESC").is("[London, Paris]");
    db.run("GEOSEARCH g FROMLONLAT 6 52 BYBOX 1200 200 km ASC").is("[London, Berlin]");
    db.run("GEORADIUS g 13 52 5000 mi COUNT 2").is("[Berlin, Paris]");
    db.run("GEORADIUSBYMEMBER_RO g Paris 1 m WITHDIST").is("[[Paris, 0.0000]]");
    db.run("GEOSEARCH g FROMMEMBER Rome BYRADIUS 1 m").fails("ERR could not decode");
    db.run("GEOSEARCH missing FROMMEMBER Rome BYRADIUS 1 m").is("[]");
}

#[test]
fn a_search_reaches_across_the_date_line() {
    let mut db = TestServer::new();
    db.run("GEOADD g 179.99 -16 west -179.98 -16 east").is(2);
    db.run("GEOSEARCH g FROMMEMBER east BYRADIUS 5 km ASC").is("[east, west]");
}

#[test]
fn results_are_stored_at_the_last_destination_given() {
    let mut db = cities();
    for key in 0..20 {
        let command = format!("GEORADIUSBYMEMBER g Paris 1 km STOREDIST unused STOREDIST {key}");
        assert_eq!(db.events(&command), [format!("georadiusstore {key}")]);
    }
    db.run("ZRANGE 0 0 -1 WITHSCORES").is("[Paris, 0]");
    assert_eq!(db.events("GEOSEARCHSTORE 0 g FROMLONLAT 0 0 BYRADIUS 1 m"), ["del 0"]);
}
