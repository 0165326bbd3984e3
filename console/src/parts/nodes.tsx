// The nodes of a cluster.

import type { VNode } from "preact";
import { tellSpare, type ClusterHealth, type Node } from "../api/cluster";
import type { Cluster } from "../api/state";
import { useDesk } from "../context";
import { count } from "../format";
import { usePoll } from "../poll";
import { Badge } from "./show";
import { Table } from "./table";

export function ConsoleLink({ node }: { node: Node }): VNode {
  return <a href={node.console + location.search + location.hash}>node {node.node_id}</a>;
}

export function OtherConsoles(): VNode | null {
  const others = useDesk().cluster?.nodes.filter((node) => node.console && !node.isDown) ?? [];
  if (!others.length) return null;
  return (
    <span>
      The console is also at {others.map((node, at) => [at ? ", " : "", <ConsoleLink node={node} />])}.
    </span>
  );
}

export function Nodes({ health }: { health: ClusterHealth }): VNode {
  const { server, session } = useDesk();
  const { leader, term, nodes } = health;
  // Only the leader knows how far behind each node is.
  const { data, error } = usePoll(async () => leader && server.get<Cluster>("v1/cluster"), [leader?.node_id]);
  const behind = (node: Node): number | null | undefined =>
    error || node.isDown ? null : data?.nodes.find((it) => it.node_id === node.node_id)?.behind;
  const role = (node: Node): string => {
    if (node.isDown) return "down";
    return node.role === "leader" && !leader ? "follower" : node.role;
  };
  const where = (node: Node): VNode | string => {
    if (node.node_id === session.node_id) return "This one";
    return node.console ? <a href={node.console}>{node.console}</a> : "–";
  };
  return (
    <section>
      <h2>
        Cluster, in term {term}
        {!leader && " with no leader"}
      </h2>
      <p class="quiet">
        {nodes.filter((node) => !node.isDown).length} of {nodes.length} nodes are in touch with this one.{" "}
        {tellSpare(health)}
      </p>
      <Table
        name="Nodes"
        rows={nodes}
        id={(it) => it.node_id}
        empty="It has not formed yet."
        columns={[
          { name: "Node", cell: (it) => it.node_id },
          { name: "Address", cell: (it) => it.address },
          { name: "Role", cell: (it) => <Badge name={role(it)} /> },
          { name: "Console", cell: where },
          { name: "Entries behind", cell: (it) => count(behind(it)), isEnd: true },
        ]}
      />
    </section>
  );
}
