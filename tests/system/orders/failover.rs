//! The order API on a cluster that loses its leader.
#![cfg(target_os = "linux")]

use rustix::process::Signal;

use super::shop::{KIM, Shop};
use crate::Served;
use crate::cluster::Cluster;

#[tokio::test]
async fn orders_ride_through_the_loss_of_a_leader() {
    let mut cluster = Cluster::start(3, "").await;
    let mut shop = Shop::prepare(Served::start(), "", 1).await;
    shop.server_address = cluster.addresses();
    let shop = shop.with_deli().await;
    let mut down = 0;
    let mut fail_over = async || {
        cluster.nodes.get_mut(&down).into_iter().for_each(|node| node.resume().unwrap());
        let (leader, _) = cluster.settled().await;
        cluster.node(leader).stop(Signal::KILL);
        down = leader;
    };

    shop.ping(KIM, 0).await;
    fail_over().await;
    let order = shop.accepted("pm_card_visa").await;
    shop.ping(KIM, 0).await;
    shop.offer(KIM).await;
    fail_over().await;
    shop.answer_offer(KIM, "accept").await.ok();
    shop.act(KIM, &order, "pickup").await.ok();
    fail_over().await;
    shop.act(KIM, &order, "deliver").await.ok();
    shop.until(&order, "/payment/status", "captured").await;
    shop.assert_settled().await;
}
