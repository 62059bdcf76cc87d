//! Ordinary documents: a shop's orders and customers.

use fastrand::Rng;
use serde_json::{Value, json};

const ORDERS: u32 = 300_000;
const CUSTOMERS: u32 = 30_000;
const PRODUCTS: u32 = 5_000;

const COUNTRIES: [&str; 8] = ["DE", "FR", "GB", "IN", "JP", "NL", "SE", "US"];
const STATUSES: [&str; 6] = ["delivered", "delivered", "delivered", "shipped", "open", "returned"];
const TAGS: [&str; 6] = ["gift", "express", "bulk", "coupon", "mobile", "repeat"];
const TIERS: [&str; 3] = ["basic", "plus", "trade"];

fn pick(rng: &mut Rng, words: &[&'static str]) -> &'static str {
    words[rng.usize(..words.len())]
}

/// Each one's `id` is also its key.
pub fn customers() -> impl Iterator<Item = Value> {
    let mut rng = Rng::with_seed(1);
    (0..CUSTOMERS).map(move |number| {
        json!({
            "id": format!("customer-{number:05}"),
            "tier": pick(&mut rng, &TIERS),
            "since": rng.u32(2015..2027),
        })
    })
}

/// Each one's `id` is also its key.
pub fn orders() -> impl Iterator<Item = Value> {
    let mut rng = Rng::with_seed(2);
    (0..ORDERS).map(move |number| {
        let lines: Vec<_> =
            (0..rng.u8(1..6)).map(|_| (rng.u32(..PRODUCTS), rng.u32(1..5), rng.u32(99..20_000))).collect();
        let money = |cents: u32| f64::from(cents) / 100.0;
        let item = |&(product, quantity, cents): &(u32, u32, u32)| {
            json!({ "sku": format!("sku-{product:04}"), "quantity": quantity, "price": money(cents) })
        };
        let mut order = json!({
            "id": format!("order-{number:06}"),
            "customer": format!("customer-{:05}", rng.u32(..CUSTOMERS)),
            "status": pick(&mut rng, &STATUSES),
            "total": money(lines.iter().map(|(_, quantity, cents)| quantity * cents).sum()),
            "address": { "country": pick(&mut rng, &COUNTRIES), "postcode": rng.u32(10_000..99_999) },
            "tags": Vec::from_iter(TAGS.into_iter().filter(|_| rng.u8(..5) == 0)),
            "items": Vec::from_iter(lines.iter().map(item)),
        });
        if rng.u8(..10) == 0 {
            order["discount"] = rng.u32(5..30).into();
        }
        order
    })
}
