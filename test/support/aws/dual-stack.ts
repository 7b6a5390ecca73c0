import { EC2 } from "@aws-sdk/client-ec2";

/** Gives subnets and a group in moto what infra/quick-start.yml gives them with Network=dual-stack. */
export async function makeDualStack(endpoint, subnets, functionGroup) {
  const ec2 = new EC2({ endpoint });
  const [{ VpcId }] = (await ec2.describeSubnets({ SubnetIds: subnets })).Subnets;
  await ec2.associateVpcCidrBlock({ VpcId, AmazonProvidedIpv6CidrBlock: true });
  const { RouteTableId } = (await ec2.createRouteTable({ VpcId })).RouteTable;
  const { InternetGatewayId: GatewayId } = (await ec2.createInternetGateway({})).InternetGateway;
  const { EgressOnlyInternetGatewayId } = (await ec2.createEgressOnlyInternetGateway({ VpcId }))
    .EgressOnlyInternetGateway;
  await ec2.createRoute({ RouteTableId, DestinationCidrBlock: "0.0.0.0/0", GatewayId });
  await ec2.createRoute({ RouteTableId, DestinationIpv6CidrBlock: "::/0", EgressOnlyInternetGatewayId });
  const { VpcEndpoint } = await ec2.createVpcEndpoint({
    VpcId,
    ServiceName: "com.amazonaws.us-east-1.dynamodb",
    VpcEndpointType: "Gateway",
    RouteTableIds: [RouteTableId],
  });
  for (const [at, SubnetId] of subnets.entries()) {
    await ec2.associateSubnetCidrBlock({ SubnetId, Ipv6CidrBlock: `2001:db8:0:${at}::/64` });
    await ec2.associateRouteTable({ RouteTableId, SubnetId });
  }
  const https = { IpProtocol: "tcp", FromPort: 443, ToPort: 443, Ipv6Ranges: [{ CidrIpv6: "::/0" }] };
  const egress = { GroupId: functionGroup, IpPermissions: [https] };
  await ec2.authorizeSecurityGroupEgress(egress);
  return { RouteTableId, dynamoDbEndpoint: VpcEndpoint.VpcEndpointId, egress };
}
