AWSTemplateFormatVersion: "2010-09-09"
Description: A network for dask-autoscaler, and a Dask scheduler in it. Name the stack dask-autoscaler-network.

Parameters:
  Network:
    Type: String
    Description: The way out. "nat" is billed by the hour. "dual-stack" is free while idle, and needs the service's dualStack parameter.
    Default: nat
    AllowedValues: [nat, dual-stack]
  Range:
    Type: String
    Description: The VPC's addresses, as a /16.
    Default: 10.86.0.0/16
    AllowedPattern: (\d{1,3}\.){2}0\.0/16
  ClientRange:
    Type: String
    Description: Addresses that may reach the scheduler and its dashboard, such as a VPN's. Dask runs any code that they send.
    Default: ""
  SchedulerInstanceType:
    Type: String
    Description: An x86 instance type, or "none" for no scheduler.
    Default: m7i.large
  SchedulerImage:
    Type: String
    Description: The workers' container image.
    Default: ghcr.io/dask/dask:latest
    AllowedPattern: "[\\w./:@-]+"
  SchedulerAmi:
    Type: AWS::SSM::Parameter::Value<AWS::EC2::Image::Id>
    Description: Looked up at each update of this stack, which replaces the scheduler if it has changed.
    Default: /aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64

Rules:
  NoPortOpenToTheInternet:
    RuleCondition: !Equals [!Ref Network, dual-stack]
    Assertions:
      - Assert: !Not [!Equals [!Ref ClientRange, 0.0.0.0/0]]
        AssertDescription: Machines have public addresses in a dual-stack network, so ClientRange must not be 0.0.0.0/0.

Conditions:
  HasNat: !Equals [!Ref Network, nat]
  IsDualStack: !Equals [!Ref Network, dual-stack]
  HasScheduler: !Not [!Equals [!Ref SchedulerInstanceType, none]]
  HasClientRange: !Not [!Equals [!Ref ClientRange, ""]]

Resources:
  Vpc:
    Type: AWS::EC2::VPC
    Properties:
      CidrBlock: !Ref Range
      EnableDnsHostnames: true
      Tags: [{ Key: Name, Value: !Ref AWS::StackName }]

  # The way out: for the function to STS, EC2 and EventBridge Scheduler, and for machines to their image.
  InternetGateway:
    Type: AWS::EC2::InternetGateway
  GatewayAttachment:
    Type: AWS::EC2::VPCGatewayAttachment
    Properties: { VpcId: !Ref Vpc, InternetGatewayId: !Ref InternetGateway }
  EgressOnlyGateway:
    Type: AWS::EC2::EgressOnlyInternetGateway
    Condition: IsDualStack
    Properties: { VpcId: !Ref Vpc }
  PublicSubnet:
    Type: AWS::EC2::Subnet
    Condition: HasNat
    Properties:
      VpcId: !Ref Vpc
      AvailabilityZone: !Select [0, !GetAZs ""]
      CidrBlock: !Select [0, !Cidr [!Ref Range, 3, 14]]
  PublicRoutes:
    Type: AWS::EC2::RouteTable
    Condition: HasNat
    Properties: { VpcId: !Ref Vpc }
  PublicSubnetRoutes:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Condition: HasNat
    Properties: { SubnetId: !Ref PublicSubnet, RouteTableId: !Ref PublicRoutes }
  InternetRoute:
    Type: AWS::EC2::Route
    Condition: HasNat
    DependsOn: GatewayAttachment
    Properties:
      { RouteTableId: !Ref PublicRoutes, DestinationCidrBlock: 0.0.0.0/0, GatewayId: !Ref InternetGateway }
  NatAddress:
    Type: AWS::EC2::EIP
    Condition: HasNat
    DependsOn: GatewayAttachment
    Properties: { Domain: vpc }
  Nat:
    Type: AWS::EC2::NatGateway
    Condition: HasNat
    DependsOn: [InternetRoute, PublicSubnetRoutes]
    Properties: { SubnetId: !Ref PublicSubnet, AllocationId: !GetAtt NatAddress.AllocationId }

  SubnetA:
    Type: AWS::EC2::Subnet
    Properties:
      VpcId: !Ref Vpc
      AvailabilityZone: !Select [0, !GetAZs ""]
      CidrBlock: !Select [1, !Cidr [!Ref Range, 3, 14]]
      MapPublicIpOnLaunch: !If [IsDualStack, true, false]
  SubnetB:
    Type: AWS::EC2::Subnet
    Properties:
      VpcId: !Ref Vpc
      AvailabilityZone: !Select [1, !GetAZs ""]
      CidrBlock: !Select [2, !Cidr [!Ref Range, 3, 14]]
      MapPublicIpOnLaunch: !If [IsDualStack, true, false]
  # Both networks have the IPv6 blocks, which are free, so that Network can change while the service imports the
  # subnets: EC2 does not take back a block that the function has addresses in, and CloudFormation replaces a
  # subnet that loses an Ipv6CidrBlock property.
  VpcIpv6:
    Type: AWS::EC2::VPCCidrBlock
    Properties: { VpcId: !Ref Vpc, AmazonProvidedIpv6CidrBlock: true }
  SubnetAIpv6:
    Type: AWS::EC2::SubnetCidrBlock
    DependsOn: VpcIpv6
    Properties:
      SubnetId: !Ref SubnetA
      Ipv6CidrBlock: !Select [0, !Cidr [!Select [0, !GetAtt Vpc.Ipv6CidrBlocks], 2, 64]]
  SubnetBIpv6:
    Type: AWS::EC2::SubnetCidrBlock
    DependsOn: VpcIpv6
    Properties:
      SubnetId: !Ref SubnetB
      Ipv6CidrBlock: !Select [1, !Cidr [!Select [0, !GetAtt Vpc.Ipv6CidrBlocks], 2, 64]]
  PrivateRoutes:
    Type: AWS::EC2::RouteTable
    Properties: { VpcId: !Ref Vpc }
  SubnetARoutes:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties: { SubnetId: !Ref SubnetA, RouteTableId: !Ref PrivateRoutes }
  SubnetBRoutes:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties: { SubnetId: !Ref SubnetB, RouteTableId: !Ref PrivateRoutes }
  # One resource in both networks: CloudFormation creates before it deletes, and a table has one route to a range.
  NatRoute:
    Type: AWS::EC2::Route
    DependsOn: GatewayAttachment
    Properties:
      RouteTableId: !Ref PrivateRoutes
      DestinationCidrBlock: 0.0.0.0/0
      NatGatewayId: !If [HasNat, !Ref Nat, !Ref AWS::NoValue]
      GatewayId: !If [HasNat, !Ref AWS::NoValue, !Ref InternetGateway]
  Ipv6Route:
    Type: AWS::EC2::Route
    Condition: IsDualStack
    DependsOn: VpcIpv6
    Properties:
      RouteTableId: !Ref PrivateRoutes
      DestinationIpv6CidrBlock: "::/0"
      EgressOnlyInternetGatewayId: !Ref EgressOnlyGateway

  # Free. They keep the workers' data off a NAT gateway's meter, and are the function's IPv4 way to DynamoDB.
  S3Endpoint:
    Type: AWS::EC2::VPCEndpoint
    Properties:
      VpcId: !Ref Vpc
      ServiceName: !Sub com.amazonaws.${AWS::Region}.s3
      RouteTableIds: [!Ref PrivateRoutes]
  DynamoDbEndpoint:
    Type: AWS::EC2::VPCEndpoint
    Properties:
      VpcId: !Ref Vpc
      ServiceName: !Sub com.amazonaws.${AWS::Region}.dynamodb
      RouteTableIds: [!Ref PrivateRoutes]

  FunctionSecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      VpcId: !Ref Vpc
      GroupDescription: The reconcile function, which calls AWS and schedulers
      SecurityGroupEgress:
        - { IpProtocol: tcp, FromPort: 443, ToPort: 443, CidrIp: 0.0.0.0/0 }
        - !If
          - IsDualStack
          - { IpProtocol: tcp, FromPort: 443, ToPort: 443, CidrIpv6: "::/0" }
          - !Ref AWS::NoValue
        - { IpProtocol: tcp, FromPort: 8786, ToPort: 8786, CidrIp: !Ref Range }
  ClusterSecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      VpcId: !Ref Vpc
      GroupDescription: Dask schedulers, workers and clients
      SecurityGroupIngress:
        - { IpProtocol: tcp, FromPort: 8786, ToPort: 8786, SourceSecurityGroupId: !Ref FunctionSecurityGroup }
        - !If
          - HasClientRange
          - { IpProtocol: tcp, FromPort: 8786, ToPort: 8787, CidrIp: !Ref ClientRange }
          - !Ref AWS::NoValue
  # Workers listen on random ports, for the scheduler and for each other.
  ClusterTraffic:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      GroupId: !Ref ClusterSecurityGroup
      SourceSecurityGroupId: !Ref ClusterSecurityGroup
      IpProtocol: tcp
      FromPort: 0
      ToPort: 65535

  SchedulerRole:
    Type: AWS::IAM::Role
    Condition: HasScheduler
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - { Effect: Allow, Principal: { Service: ec2.amazonaws.com }, Action: sts:AssumeRole }
      Policies:
        # Not AmazonSSMManagedInstanceCore: that reads every parameter, and a scheduler runs its users' code.
        - PolicyName: session-manager
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action:
                  - ssm:UpdateInstanceInformation
                  - ssmmessages:CreateControlChannel
                  - ssmmessages:CreateDataChannel
                  - ssmmessages:OpenControlChannel
                  - ssmmessages:OpenDataChannel
                Resource: "*"
  SchedulerProfile:
    Type: AWS::IAM::InstanceProfile
    Condition: HasScheduler
    Properties: { Roles: [!Ref SchedulerRole] }
  Scheduler:
    Type: AWS::EC2::Instance
    Condition: HasScheduler
    DependsOn: [NatRoute, SubnetARoutes]
    Properties:
      ImageId: !Ref SchedulerAmi
      InstanceType: !Ref SchedulerInstanceType
      SubnetId: !Ref SubnetA
      SecurityGroupIds: [!Ref ClusterSecurityGroup]
      IamInstanceProfile: !Ref SchedulerProfile
      MetadataOptions: { HttpTokens: required }
      BlockDeviceMappings:
        - { DeviceName: /dev/xvda, Ebs: { VolumeSize: 30, VolumeType: gp3, Encrypted: true } }
      Tags: [{ Key: Name, Value: dask-scheduler }]
      UserData:
        Fn::Base64: !Sub |
          #!/bin/bash
          set -eu
          # The SSM agent may be updating itself, and then holds RPM's lock.
          for _ in {1..10}; do dnf install -y docker && break; sleep 3; done
          systemctl enable --now docker
          docker run --detach --restart always --network host --ulimit nofile=65536 '${SchedulerImage}' dask scheduler

Outputs:
  Subnets:
    Value: !Sub ${SubnetA},${SubnetB}
    Export: { Name: !Sub "${AWS::StackName}-Subnets" }
  ClusterSecurityGroup:
    Value: !Ref ClusterSecurityGroup
    Export: { Name: !Sub "${AWS::StackName}-ClusterSecurityGroup" }
  FunctionSecurityGroup:
    Value: !Ref FunctionSecurityGroup
    Export: { Name: !Sub "${AWS::StackName}-FunctionSecurityGroup" }
  SchedulerAddress:
    Condition: HasScheduler
    Description: For a policy's scheduler.address.
    Value: !Sub tcp://${Scheduler.PrivateIp}:8786
  SchedulerInstanceId:
    Condition: HasScheduler
    Description: For a Session Manager tunnel.
    Value: !Ref Scheduler
