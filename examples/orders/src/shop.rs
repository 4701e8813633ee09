use std::time::Duration;

use rillway::{
    Config, Guarantee, OnError, ProcessorNode, Record, SessionWindows, Source, StreamsBuilder, Topology, TopologyError,
};
use serde::{Deserialize, Serialize};

use crate::billing::Billing;
use crate::progress::Progress;

#[derive(Serialize, Deserialize)]
struct Order {
    customer: String,
    cents: u32,
    /// Epoch milliseconds.
    placed_at: i64,
}

#[derive(Serialize, Deserialize)]
struct Customer {
    name: String,
}

#[derive(Serialize, Deserialize)]
pub struct Sale {
    /// Absent for a guest.
    pub name: Option<String>,
    pub cents: u32,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Total {
    pub orders: u64,
    pub cents: u64,
}

impl Total {
    pub fn with(self, sale: &Sale) -> Self {
        self.and(Self { orders: 1, cents: sale.cents.into() })
    }

    fn and(self, other: Self) -> Self {
        Self { orders: self.orders + other.orders, cents: self.cents + other.cents }
    }
}

pub fn topology(prefix: &str) -> Result<Topology, TopologyError> {
    let name = |name: &str| format!("{prefix}{name}");
    let builder = StreamsBuilder::new();

    let customers = builder.table::<String, Customer>(name("customers"), "customers");
    let orders = Source::topic(name("orders")).timestamp(|order: &Record<Option<String>, Order>| order.value.placed_at);
    let sales = builder.stream(orders).select_key(|_, order| order.customer.clone()).left_join_table(
        &customers,
        "sales",
        |_, order, customer| Sale { name: customer.map(|customer| customer.name), cents: order.cents },
    );
    sales.to(name("sales"));

    sales
        .group_by_key()
        .windowed_by(SessionWindows::gap(Duration::from_mins(30)).grace(Duration::from_mins(5)))
        .aggregate("visits", Total::default, |_, sale, total| total.with(&sale), |_, earlier, later| earlier.and(later))
        .to(name("visits"));

    let unbilled = builder.key_value_store("unbilled");
    let node = ProcessorNode::named("billing").store(&unbilled);
    sales.process(node, move || Billing { unbilled: unbilled.clone() }).to(name("invoices"));

    let config = Config::new(name("shop"), env!("CARGO_PKG_VERSION"))
        .guarantee(Guarantee::ExactlyOnce)
        .on_error(OnError::DeadLetter(name("bad-orders")))
        .listener(Progress::default());
    builder.build(&config)
}

#[cfg(test)]
mod tests {
    use rillway::{Fallible, TestDriver, Windowed};

    use super::*;
    use crate::billing::INTERVAL;

    #[test]
    fn orders_become_visits_and_one_invoice() -> Fallible {
        const HOUR: i64 = 3_600_000;
        let mut driver = TestDriver::new(&topology("")?)?;
        driver.pipe("customers", "c1", Customer { name: "Ada".into() }, 0)?;
        for (cents, placed_at) in [(100, HOUR), (250, HOUR + 5), (40, HOUR + 9)] {
            driver.pipe("orders", (), Order { customer: "c1".into(), cents, placed_at }, 0)?;
        }
        assert_eq!(driver.read::<String, Sale>("sales")?[0].1.name.as_deref(), Some("Ada"));
        let total = || Total { orders: 3, cents: 390 };
        assert_eq!(driver.store("visits")?, [(Windowed::new("c1".to_string(), HOUR, HOUR + 9), total())]);

        assert_eq!(driver.read::<String, Total>("invoices")?, []);
        driver.advance_wall_clock(INTERVAL)?;
        driver.advance_wall_clock(INTERVAL)?;
        assert_eq!(driver.read("invoices")?, [("c1".to_string(), total())]);
        Ok(())
    }
}
