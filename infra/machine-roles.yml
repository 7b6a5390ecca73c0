# Part of the stack, and a template of its own for each other account that machines may run in.
AWSTemplateFormatVersion: "2010-09-09"
Description: The roles that launch dask-autoscaler's machines, and that they run under

Parameters:
  DeploymentName:
    Type: String
    Description: The deployment's DeploymentName output.
    # With "-reconcile", a role's name must fit in 64 characters.
    MaxLength: 54
  DeploymentAccount:
    Type: String
    Description: The deployment's account, if not this one.
    Default: ""
    AllowedPattern: (\d{12})?
  ExternalId:
    Type: String
    Description: What a policy must give as machine.externalId, if anything.
    Default: ""
  SecretPrefix:
    Type: String
    Description: The start of the name of every secret that policies may refer to.
    Default: dask-autoscaler/
  WorkerBucket:
    Type: String
    Description: The name of an S3 bucket that workers may read and write.
    Default: ""
    AllowedPattern: ([a-z0-9][a-z0-9.-]{1,61}[a-z0-9])?
  WorkerPolicies:
    Type: CommaDelimitedList
    Description: ARNs of managed policies for the workers, such as one for S3.
    Default: ""
  LaunchPolicies:
    Type: CommaDelimitedList
    Description: ARNs of managed policies for the launch role, such as one for a KMS key.
    Default: ""
  PassableRoles:
    Type: CommaDelimitedList
    Description: ARNs of the roles in the allowed instance profiles.
    Default: ""

Conditions:
  IsOwnAccount: !Equals [!Ref DeploymentAccount, ""]
  HasExternalId: !Not [!Equals [!Ref ExternalId, ""]]
  HasWorkerBucket: !Not [!Equals [!Ref WorkerBucket, ""]]
  HasWorkerPolicies: !Not [!Equals [!Join ["", !Ref WorkerPolicies], ""]]
  HasLaunchPolicies: !Not [!Equals [!Join ["", !Ref LaunchPolicies], ""]]
  HasPassableRoles: !Not [!Equals [!Join ["", !Ref PassableRoles], ""]]

Resources:
  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: ec2.amazonaws.com }
            Action: sts:AssumeRole
      ManagedPolicyArns: !If [HasWorkerPolicies, !Ref WorkerPolicies, !Ref AWS::NoValue]
      Policies:
        - PolicyName: boot
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: ReadAllowedSecrets
                Effect: Allow
                Action: [secretsmanager:GetSecretValue, ssm:GetParameter]
                Resource:
                  - !Sub arn:${AWS::Partition}:secretsmanager:*:${AWS::AccountId}:secret:${SecretPrefix}*
                  - !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter/${SecretPrefix}*
              - Sid: PullImages
                Effect: Allow
                Action: [ecr:GetAuthorizationToken, ecr:BatchGetImage, ecr:GetDownloadUrlForLayer]
                Resource: "*"
              # CloudFormation names the bucket, so this goes by the key. Workers can neither list nor write.
              - Sid: ReadEnvironments
                Effect: Allow
                Action: s3:GetObject
                Resource: !Sub arn:${AWS::Partition}:s3:::*/dask-autoscaler-environments/*
              - !If
                - HasWorkerBucket
                - Sid: UseTheBucket
                  Effect: Allow
                  Action:
                    - s3:AbortMultipartUpload
                    - s3:DeleteObject
                    - s3:GetBucketLocation
                    - s3:GetObject
                    - s3:GetObjectVersion
                    - s3:ListBucket
                    - s3:ListBucketMultipartUploads
                    - s3:ListMultipartUploadParts
                    - s3:PutObject
                  Resource:
                    - !Sub arn:${AWS::Partition}:s3:::${WorkerBucket}
                    - !Sub arn:${AWS::Partition}:s3:::${WorkerBucket}/*
                - !Ref AWS::NoValue
              # No policy variable holds an instance's bare id, so this cannot be narrowed to one stream.
              - Sid: WriteLogs
                Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !Sub arn:${AWS::Partition}:logs:*:${AWS::AccountId}:log-group:/dask-autoscaler/${DeploymentName}/machines:log-stream:*
              # Not AmazonSSMManagedInstanceCore, which reads every parameter.
              - Sid: CarryTunnels
                Effect: Allow
                Action:
                  - ssm:UpdateInstanceInformation
                  - ssmmessages:CreateControlChannel
                  - ssmmessages:CreateDataChannel
                  - ssmmessages:OpenControlChannel
                  - ssmmessages:OpenDataChannel
                Resource: "*"

  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      # The same in every account, so that a policy need not name it.
      InstanceProfileName: !Sub ${DeploymentName}-worker
      Roles: [!Ref WorkerRole]

  LaunchRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal:
              AWS: !If
                - IsOwnAccount
                - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:root
                - !Sub arn:${AWS::Partition}:iam::${DeploymentAccount}:root
            Action: sts:AssumeRole
            Condition:
              ArnLike:
                aws:PrincipalArn:
                  - !Sub arn:${AWS::Partition}:iam::*:role/${DeploymentName}-policy
                  - !Sub arn:${AWS::Partition}:iam::*:role/${DeploymentName}-reconcile
                  - !Sub arn:${AWS::Partition}:iam::*:role/${DeploymentName}-sweep
                  - !Sub arn:${AWS::Partition}:iam::*:role/${DeploymentName}-guard
                  - !Sub arn:${AWS::Partition}:iam::*:role/${DeploymentName}-notices
              StringEquals: !If [HasExternalId, { sts:ExternalId: !Ref ExternalId }, !Ref AWS::NoValue]
      ManagedPolicyArns: !If [HasLaunchPolicies, !Ref LaunchPolicies, !Ref AWS::NoValue]
      Policies:
        - PolicyName: machines
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: Look
                Effect: Allow
                Action:
                  - ec2:DescribeImages
                  - ec2:DescribeInstances
                  - ec2:DescribeInstanceTypeOfferings
                  - ec2:DescribeInstanceTypes
                  - ec2:DescribeLaunchTemplates
                  - ec2:DescribeLaunchTemplateVersions
                  - ec2:DescribeNatGateways
                  - ec2:DescribeNetworkInterfaces
                  - ec2:DescribeRouteTables
                  - ec2:DescribeSecurityGroups
                  - ec2:DescribeSpotPriceHistory
                  - ec2:DescribeSubnets
                  - ec2:DescribeVpcEndpoints
                  - freetier:GetAccountPlanState
                  - pricing:GetProducts
                  - servicequotas:GetAWSDefaultServiceQuota
                  - servicequotas:GetServiceQuota
                Resource: "*"
              - Sid: ReadMachineLogs
                Effect: Allow
                Action: [logs:DescribeLogStreams, logs:FilterLogEvents]
                Resource:
                  - !Sub arn:${AWS::Partition}:logs:*:${AWS::AccountId}:log-group:/dask-autoscaler/${DeploymentName}/machines
                  - !Sub arn:${AWS::Partition}:logs:*:${AWS::AccountId}:log-group:/dask-autoscaler/${DeploymentName}/machines:*
                Condition:
                  StringLike: { aws:userid: "*:dask-autoscaler.policy" }
              - Sid: FindPublicAmis
                Effect: Allow
                Action: [ssm:GetParameter, ssm:GetParameters]
                Resource: !Sub arn:${AWS::Partition}:ssm:*::parameter/aws/service/*
              - Sid: ReadAllowedSecrets
                Effect: Allow
                Action: [secretsmanager:GetSecretValue, ssm:GetParameter]
                Resource:
                  - !Sub arn:${AWS::Partition}:secretsmanager:*:${AWS::AccountId}:secret:${SecretPrefix}*
                  - !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter/${SecretPrefix}*
              # An instant fleet launches with its caller's own permission for RunInstances.
              - Sid: CreateOnlyWithOurTag
                Effect: Allow
                Action: [ec2:CreateFleet, ec2:RunInstances]
                Resource:
                  - !Sub arn:${AWS::Partition}:ec2:*:*:fleet/*
                  - !Sub arn:${AWS::Partition}:ec2:*:*:instance/*
                  - !Sub arn:${AWS::Partition}:ec2:*:*:volume/*
                Condition:
                  StringEquals:
                    aws:RequestTag/dask-autoscaler:deployment: !Join
                      - /
                      - [!If [IsOwnAccount, !Ref AWS::AccountId, !Ref DeploymentAccount], !Ref DeploymentName]
              - Sid: CreateTemplatesOnlyWithOurTag
                Effect: Allow
                Action: ec2:CreateLaunchTemplate
                Resource: !Sub arn:${AWS::Partition}:ec2:*:*:launch-template/*
                Condition:
                  StringEquals:
                    aws:RequestTag/dask-autoscaler:deployment: !Join
                      - /
                      - [!If [IsOwnAccount, !Ref AWS::AccountId, !Ref DeploymentAccount], !Ref DeploymentName]
              - Sid: TagOnlyWhileCreating
                Effect: Allow
                Action: ec2:CreateTags
                Resource: !Sub arn:${AWS::Partition}:ec2:*:*:*/*
                Condition:
                  StringEquals:
                    ec2:CreateAction: [CreateFleet, RunInstances, CreateLaunchTemplate]
              - Sid: UseWhatAMachineIsMadeOf
                Effect: Allow
                Action: [ec2:CreateFleet, ec2:RunInstances]
                Resource:
                  - !Sub arn:${AWS::Partition}:ec2:*::image/*
                  - !Sub arn:${AWS::Partition}:ec2:*::snapshot/*
                  - !Sub arn:${AWS::Partition}:ec2:*:*:subnet/*
                  - !Sub arn:${AWS::Partition}:ec2:*:*:security-group/*
                  - !Sub arn:${AWS::Partition}:ec2:*:*:network-interface/*
                  - !Sub arn:${AWS::Partition}:ec2:*:*:key-pair/*
                  - !Sub arn:${AWS::Partition}:ec2:*:*:placement-group/*
                  - !Sub arn:${AWS::Partition}:ec2:*:*:capacity-reservation/*
                  - !Sub arn:${AWS::Partition}:ec2:*:*:spot-instances-request/*
              - Sid: UseOnlyOurTemplates
                Effect: Allow
                Action: [ec2:CreateFleet, ec2:RunInstances, ec2:DeleteLaunchTemplate]
                Resource: !Sub arn:${AWS::Partition}:ec2:*:*:launch-template/*
                Condition:
                  StringEquals:
                    aws:ResourceTag/dask-autoscaler:deployment: !Join
                      - /
                      - [!If [IsOwnAccount, !Ref AWS::AccountId, !Ref DeploymentAccount], !Ref DeploymentName]
              - Sid: TouchOnlyOurs
                Effect: Allow
                Action: [ec2:TerminateInstances, ec2:GetConsoleOutput]
                Resource: !Sub arn:${AWS::Partition}:ec2:*:*:instance/*
                Condition:
                  StringEquals:
                    aws:ResourceTag/dask-autoscaler:deployment: !Join
                      - /
                      - [!If [IsOwnAccount, !Ref AWS::AccountId, !Ref DeploymentAccount], !Ref DeploymentName]
              - Sid: PassTheWorkerRole
                Effect: Allow
                Action: iam:PassRole
                Resource: !GetAtt WorkerRole.Arn
                Condition:
                  StringEquals: { iam:PassedToService: ec2.amazonaws.com }
              - !If
                - HasPassableRoles
                - Effect: Allow
                  Action: iam:PassRole
                  Resource: !Ref PassableRoles
                  Condition:
                    StringEquals: { iam:PassedToService: ec2.amazonaws.com }
                - !Ref AWS::NoValue
              - Sid: FirstSpotLaunchInTheAccount
                Effect: Allow
                Action: iam:CreateServiceLinkedRole
                Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/aws-service-role/spot.amazonaws.com/*
                Condition:
                  StringEquals: { iam:AWSServiceName: spot.amazonaws.com }
              # Each function's own role fixes the session name that it may use.
              - Sid: OnlyRunsLaunchOrReadConsoles
                Effect: Deny
                Action: [ec2:Create*, ec2:RunInstances, ec2:GetConsoleOutput, iam:*]
                Resource: "*"
                Condition:
                  StringNotLike: { aws:userid: "*:dask-autoscaler-*" }
              - Sid: OnlyRunsAndTheSweepDestroy
                Effect: Deny
                Action: [ec2:TerminateInstances, ec2:DeleteLaunchTemplate]
                Resource: "*"
                Condition:
                  StringNotLike: { aws:userid: ["*:dask-autoscaler-*", "*:dask-autoscaler.sweep"] }
              - Sid: OnlyRunsAndTheApiReadSecrets
                Effect: Deny
                Action: [secretsmanager:*, ssm:*]
                Resource: "*"
                Condition:
                  StringLike: { aws:userid: ["*:dask-autoscaler.sweep", "*:dask-autoscaler.guard"] }
              - Sid: NoticesOnlyFindTheirMachine
                Effect: Deny
                NotAction: ec2:DescribeInstances
                Resource: "*"
                Condition:
                  StringLike: { aws:userid: "*:dask-autoscaler.interruption" }

Outputs:
  LaunchRoleArn:
    Description: For allowedRoles and machine.role, where this is another account.
    Value: !GetAtt LaunchRole.Arn
  WorkerRoleArn:
    Description: For bucket and key policies.
    Value: !GetAtt WorkerRole.Arn
